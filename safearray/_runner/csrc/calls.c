// What happens before and after each watched call.
#include "hooks.h"

Watch watch;

static _Thread_local struct {
    Enclosure enclosure;
    bool is_explaining;
} thread;

// Returns each positional argument, then each keyword's value, then NULL. `cursor` starts at 0.
PyObject *next_argument(const Call *call, Py_ssize_t *cursor) {
    if (*cursor < call->count + (call->names ? PyTuple_GET_SIZE(call->names) : 0))
        return call->args[(*cursor)++];
    Py_ssize_t position = *cursor - call->count;
    PyObject *value;
    if (!call->options || !PyDict_Next(call->options, &position, NULL, &value)) return NULL;
    *cursor = call->count + position;
    return value;
}

static bool is_named(PyObject *key, const char *name) {
    return PyUnicode_Check(key) && !PyUnicode_CompareWithASCIIString(key, name);
}

PyObject *option_named(const Call *call, const char *name) {
    PyObject *key, *value;
    for (Py_ssize_t i = 0; call->names && i < PyTuple_GET_SIZE(call->names); i++)
        if (is_named(PyTuple_GET_ITEM(call->names, i), name)) return call->args[call->count + i];
    for (Py_ssize_t i = 0; call->options && PyDict_Next(call->options, &i, &key, &value);)
        if (is_named(key, name)) return value;
    return NULL;
}

// A context variable's value, or NULL. The reference is borrowed from the context.
static PyObject *value_of(PyObject *variable) {
    PyObject *value = NULL;
    if (variable) PyContextVar_Get(variable, NULL, &value);
    Py_XDECREF(value);
    return value;
}

// The marks of the current `errstate` (see `_status/marks.py`). The lowest bits are the flags that
// NumPy does not report.
static unsigned errstate_marks(void) {
    PyObject *settings = value_of(watch.errstate);
    return settings && PyCapsule_CheckExact(settings) ? (uintptr_t)PyCapsule_GetContext(settings)
                                                      : 0;
}

static inline bool is_watching(void) {
    return watch.explain && !thread.is_explaining && value_of(watch.is_our_step) != Py_True;
}

bool is_explaining(void) { return thread.is_explaining; }

// Calls our own Python code with the hooks off, and restores the processor's flags afterwards.
PyObject *call_unwatched(PyObject *function, PyObject *args) {
    fexcept_t flags;
    bool was_explaining = thread.is_explaining;
    fegetexceptflag(&flags, FE_ALL_EXCEPT);
    thread.is_explaining = true;
    Py_INCREF(function);
    PyObject *result = PyObject_Call(function, args, NULL);
    Py_DECREF(function);
    thread.is_explaining = was_explaining;
    fesetexceptflag(&flags, FE_ALL_EXCEPT);
    return result;
}

static inline void clear_flags(void) { feclearexcept(FE_DIVBYZERO | FE_OVERFLOW | FE_INVALID); }

// Returns and clears the flags that non-NumPy code has raised, unless NumPy has yet to read them.
unsigned take_stray_flags(void) {
    unsigned raised = thread.enclosure.is_in_loop ? 0 : raised_flags();
    if (!raised) return 0;
    clear_flags();
    if (thread.enclosure.is_open) thread.enclosure.raised |= raised;
    return raised;
}

static inline void count_call_at(const Caller *caller) {
    uint64_t calls = ++caller->site->calls;
    if (caller->frame != caller->user || !caller->user) return;
    if (calls == 1) wake_at_new_site(caller->user);
    else if (!(calls & 1)) sample_at_milestone(caller->user, calls);
}

// If an operator on scalars `has_run`, the flags are its own.
static inline bool enter_call(Call *call, bool has_run) {
    if (!is_watching() || !find_caller(&call->caller)) return false;
    Enclosure *around = call->current = &thread.enclosure;
    Style style = call->subject->style;
    call->is_step = around->is_open && around->frame == call->caller.frame;
    unsigned raised = has_run && style == SCALAR ? 0 : raised_flags();
    if (around->is_open) around->raised |= raised, around->is_open = call->is_step;
    // A loop of NumPy's that has called Python code will warn of the flags that it finds later.
    call->has_stale_flags = raised && around->is_in_loop;
    if (raised && !around->is_in_loop) {
        clear_flags();
        if (!call->is_step) note_stray_flags(call, raised);
    }
    call->snapshot.count = 0, call->snapshot.is_spoiled = false;
    call->snapshot.memory = NULL, call->snapshot.cells = NULL;
    if (!call->is_step) count_call_at(&call->caller);
    call->is_bounded = !call->is_on_floats && !call->caller.is_library && watch.notes_wraparound &&
                       bound_integers(call);
    if (!call->is_step && style != SCALAR && style != ASSIGNMENT) take_snapshot(call);
    call->outer = *around;
    *around = (Enclosure){call->caller.frame, true, around->is_in_loop || style != FUNCTION};
    return true;
}

// Returns false if the call is to pass unwatched. Otherwise `finish_call` must follow.
bool begin_call(Call *call) { return enter_call(call, false); }

static PyObject *arguments_of(const Call *call) {
    PyObject *args = PyTuple_New(call->count);
    bool has_outputs = call->subject->style == ELEMENTWISE;
    Py_ssize_t inputs = has_outputs ? ((PyUFuncObject *)call->self)->nin : call->count;
    for (Py_ssize_t i = 0; args && i < call->count; i++) {
        PyObject *value = i < inputs ? as_it_was(call, call->args[i]) : Py_NewRef(call->args[i]);
        if (value) PyTuple_SET_ITEM(args, i, value);
        else Py_CLEAR(args);
    }
    return args;
}

static PyObject *keywords_of(const Call *call) {
    PyObject *keywords = call->options ? PyDict_Copy(call->options) : PyDict_New();
    for (Py_ssize_t i = 0; keywords && call->names && i < PyTuple_GET_SIZE(call->names); i++)
        if (PyDict_SetItem(keywords, PyTuple_GET_ITEM(call->names, i),
                           call->args[call->count + i]) < 0)
            Py_CLEAR(keywords);
    return keywords;
}

static PyObject *or_none(void *value) { return value ? value : Py_None; }

// Calls the explainer with the fields of `host.suspects.Suspect`. Returns the meaning that
// `remember_verdict` takes, or NULL if it has raised.
static PyObject *ask_python(const Call *call, PyObject *result, PyObject *error, unsigned evidence,
                            unsigned heard) {
    bool was_explaining = thread.is_explaining;
    thread.is_explaining = true;  // a copy may call NumPy
    PyObject *fields = Py_BuildValue(
        "(ONNNOOOIIOONNN)", call->subject->tag, as_it_was(call, or_none(call->self)),
        arguments_of(call), keywords_of(call), or_none(result), or_none(error),
        or_none(call->snapshot.cells), evidence, heard, or_none(call->caller.frame),
        or_none(call->caller.user), PyBool_FromLong(call->caller.is_library),
        PyBool_FromLong(call->caller.is_direct), PyBool_FromLong(call->snapshot.is_spoiled));
    thread.is_explaining = was_explaining;
    PyObject *meaning = fields && watch.explain ? call_unwatched(watch.explain, fields) : NULL;
    Py_XDECREF(fields);
    return meaning || PyErr_Occurred() ? meaning : Py_NewRef(Py_None);
}

// Counts a call's faults. Returns false if the explainer has raised, as it does under --strict.
static bool report(const Call *call, PyObject *result, PyObject *error, unsigned evidence,
                   unsigned heard) {
    bool is_sure = !(evidence & (IN_DOUBT | BAD_INDEX | MAY_WRAP));
    unsigned key = evidence | heard << 8 | errstate_marks() << 12, generation = watch.generation;
    bool is_users = !call->caller.is_library && evidence != MAY_WRAP;
    int known = is_sure ? count_recurrence(call, key) : 0;
    if (is_users && !known) open_statement(call->caller.user);
    PyObject *meaning = known ? NULL : ask_python(call, result, error, evidence, heard);
    if (is_users && meaning != Py_None) note_suspect();
    if (!meaning) return known > 0;
    if (is_sure && generation == watch.generation) remember_verdict(call, key, meaning);
    if (evidence == MAY_WRAP && meaning != Py_None) call->caller.site->has_wrapped = true;
    Py_DECREF(meaning);
    return true;
}

// The evidence in an error of NumPy's: a bad index, or a fault that the program asked it to raise.
static unsigned screen_error(const Call *call, PyObject *type, const Enclosure *found) {
    if (type == PyExc_IndexError) return call->caller.is_library ? 0 : BAD_INDEX;
    if (type != PyExc_FloatingPointError && type != PyExc_RuntimeWarning) return 0;
    unsigned evidence = found->raised | found->evidence;
    return evidence || call->subject->style == FUNCTION ? evidence : FLAG_OVERFLOW | IN_DOUBT;
}

PyObject *finish_call(Call *call, PyObject *result) {
    Enclosure *around = call->current, found = *around;
    *around = call->outer;
    if (!found.is_open) around->is_open = false;
    else if (!result || call->subject->style != SCALAR) found.raised |= raised_flags();
    PyObject *type = NULL, *error = NULL, *traceback = NULL;
    if (!result) PyErr_Fetch(&type, &error, &traceback);
    unsigned evidence = 0, heard = found.heard;
    call->has_computed = false;
    if (watch.explain && result != Py_NotImplemented)
        evidence = result ? screen(call, result, &found) : screen_error(call, type, &found);
    if (result && call->is_bounded && may_have_wrapped(call, result)) evidence |= MAY_WRAP;
    // Clear the flags, so that any found later must have been raised by other code.
    if ((found.raised || evidence) && !call->is_step && !around->is_in_loop) clear_flags();
    if (evidence & ANY_FLAG) {
        if (warns_of_flags(call, result)) heard |= evidence & ANY_FLAG & ~errstate_marks();
        if (call->has_stale_flags && call->subject->style != SCALAR) evidence |= IN_DOUBT;
    }
    if (call->is_step) {
        around->evidence |= evidence & ~BAD_INDEX, around->heard |= heard;
        around->has_computed |= call->has_computed;
    } else if (call->caller.is_library) {
        evidence = evidence & ANY_FLAG ? evidence : 0;
    } else if (call->has_computed) {
        watch.counters[0]++;
        evidence |= watch.is_detecting ? IN_DOUBT : 0;
    }
    if (evidence && !call->is_step) {
        if (evidence & BAD_INDEX) PyErr_NormalizeException(&type, &error, &traceback);
        if (!report(call, result, evidence & BAD_INDEX ? error : NULL, evidence, heard)) {
            if (type && PyErr_ExceptionMatches(PyExc_Exception))
                PyErr_Clear();  // NumPy's error stands
            else Py_XDECREF(type), Py_XDECREF(error), Py_XDECREF(traceback), type = NULL;
            Py_CLEAR(result);
        }
    }
    if (result && !evidence && !call->is_step && !call->caller.is_library &&
        note_result(call, result) < 0)
        Py_CLEAR(result);
    if (call->snapshot.memory || call->snapshot.cells) drop_snapshot(&call->snapshot);
    if (type) PyErr_Restore(type, error, traceback);
    return result;
}

// Python's arithmetic leaves x86's older set of flags alone, which is slow to read.
static inline bool has_pythons_flags(void) {
#ifdef __x86_64__
    return __builtin_ia32_stmxcsr() & (FE_OVERFLOW | FE_INVALID);
#else
    return raised_flags();
#endif
}

// Whether a call that has no steps can run before `begin_call`, and be screened afterwards. It
// cannot while other code's flags are raised, since NumPy would clear them.
bool may_look_afterwards(void) {
    return !thread.enclosure.is_in_loop && !thread.enclosure.is_open && !watch.is_detecting &&
           !has_pythons_flags();
}

// Handles a call that ran unwatched, and has turned out to be suspect.
PyObject *look_afterwards(Call *call, PyObject *result) {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    bool is_watched = enter_call(call, true);
    PyErr_Restore(type, error, traceback);
    return is_watched ? finish_call(call, result) : result;
}

// Counts a call that ran unwatched, and has turned out to be sound.
void count_sound_call(void) {
    Caller caller;
    if (!is_watching() || !find_caller(&caller)) return;
    count_call_at(&caller);
    watch.counters[0] += !caller.is_library;
}
