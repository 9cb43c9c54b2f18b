// The source of the events for `statements.c`. A loop that needs no more looks pays nothing.
//
// From Python 3.12, `sys.monitoring` reports the instructions of the user's code, and we switch
// each off when it is no longer needed. Its events for lines would not do: a loop on one line, such
// as a comprehension, pays for one at every step, which is never reported and so cannot be ended.
//
// Python 3.11 can only trace a whole thread, and then runs it slowly. So the thread is paused in a
// library, or after many needless events. It wakes when the frame ends, when `exec` runs a module,
// at a `print`, when Python's arithmetic makes a NaN or an Inf, or when a hook needs it. A library
// may be about to call the user's code, on any thread, so after a statement's first pass all
// threads linger in libraries for a while.
// It never takes the place of another trace function, such as a debugger's.
#include "hooks.h"

#include "_frames.h"

#if PY_VERSION_HEX >= 0x030C0000

enum { RETURNS = 1 << 2, YIELDS = 1 << 3, INSTRUCTIONS = 1 << 6 };  // as in `sys.monitoring.events`

static PyObject *set_events, *disable;  // `sys.monitoring`'s `set_local_events` and `DISABLE`

static void listen_to(PyFrameObject *frame, int events) {
    PyObject *done = PyObject_CallFunction(set_events, "Ni", PyFrame_GetCode(frame), events);
    if (done) Py_DECREF(done);
    else PyErr_Clear();  // somebody has freed our tool's number
}

bool can_hear_lines(void) { return set_events != NULL; }

bool hear_all_lines(PyFrameObject *frame, Code *code) {
    if (!set_events) return false;
    if (code->has_lines_off) listen_to(frame, 0);
    if (code->has_lines_off || !code->is_heard) listen_to(frame, INSTRUCTIONS | RETURNS | YIELDS);
    code->has_lines_off = false, code->is_heard = true;
    return true;
}

void hear_return_of(PyFrameObject *entry) {
    Code *code = code_of(entry);
    if (code && !code->is_heard && set_events) listen_to(entry, RETURNS), code->is_heard = true;
}

void wake_at_new_site(PyFrameObject *frame) {
    Code *code = watch.lookout ? code_of(frame) : NULL;
    if (code && !code->is_heard) hear_all_lines(frame, code);  // its thread is older than the hooks
}

PyObject *note_gpu_call(PyObject *module, PyObject *unused) { Py_RETURN_NONE; }

static Code *running_code(PyFrameObject **frame) {
    return watch.lookout && (*frame = PyEval_GetFrame()) ? code_of(*frame) : NULL;
}

static PyObject *answer_event(Code *code, int is_needed) {
    if (is_needed) return is_needed < 0 ? NULL : Py_NewRef(Py_None);
    if (code) code->has_lines_off = true;
    return Py_NewRef(disable);
}

PyObject *on_start(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    PyFrameObject *frame, *caller;
    Code *code = running_code(&frame), *calling;
    if (code && code->role == USER) hear_all_lines(frame, code);
    else if (code && code->role == LIBRARY && !is_explaining() && (caller = frame_before(frame)) &&
             (calling = code_of(caller)) && calling->role == USER)
        enter_foreign_code(caller, frame);
    return Py_NewRef(disable);
}

PyObject *on_line(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    PyFrameObject *frame;
    Code *code = running_code(&frame);
    if (!code || code->role != USER) return answer_event(code, 0);
    return answer_event(code, is_explaining() ? 1 : reach_line(frame, code));
}

PyObject *on_return(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    PyFrameObject *frame;
    Code *code = count == 3 ? running_code(&frame) : NULL;
    if (!code || !code->is_heard) return answer_event(code, 0);
    if (is_explaining()) Py_RETURN_NONE;
    if (code->role == USER) return answer_event(code, leave_frame(frame, code, args[2]));
    return leave_library(frame, args[2]) < 0 ? NULL : Py_NewRef(Py_None);
}

PyObject *hear_lines(PyObject *module, PyObject *args) {
    PyObject *setter, *marker;
    if (!PyArg_ParseTuple(args, "OO", &setter, &marker)) return NULL;
    Py_XSETREF(set_events, setter == Py_None ? NULL : Py_NewRef(setter));
    Py_XSETREF(disable, Py_NewRef(marker));
    Code *code;
    for (PyFrameObject *frame = PyEval_GetFrame(); frame; frame = frame_before(frame))
        if ((code = code_of(frame)) && code->role == USER) hear_all_lines(frame, code);
    Py_RETURN_NONE;
}

bool is_held_by_tracing(PyObject *array) { return false; }

void linger_in(PyThreadState *state) {}

void linger_everywhere(void) {}

PyObject *linger(PyObject *module, PyObject *unused) { Py_RETURN_NONE; }

void stop_hearing_lines(void) { Py_CLEAR(set_events); }

#else

// How many needless events we take before tracing pauses.
enum {
    FIRST_PATIENCE = 20000,  // at a thread's start
    PATIENCE = 32,           // in the user's code, after the last event that was needed
    ENTRY_PATIENCE = 300,    // in the library function that the user has called
    LINGERING = 20000,       // in libraries, each time that threads are asked to linger
    SHORT_LINGERING = 2000,  // the same, once the process has taken `MUCH_LINGERING` in all
    MUCH_LINGERING = 500000
};

static _Thread_local struct {
    int spent, patience, entry_patience, lingering;
    uint64_t request;  // the last one to linger that this thread has heeded
} tracing;

static uint64_t requests, lingered;

static int trace(PyObject *unused, PyFrameObject *frame, int event, PyObject *value);

// Avoids `PyEval_SetTrace`, which would call the program's audit hooks each time.
static void set_tracing_in(PyThreadState *state, bool is_on) {
    if (state->c_tracefunc != (is_on ? NULL : trace) || (is_on && !watch.lookout)) return;
    state->c_tracefunc = is_on ? trace : NULL;
    PyThreadState_EnterTracing(state), PyThreadState_LeaveTracing(state);  // applies the change
}

static void set_tracing(bool is_on) { set_tracing_in(PyThreadState_Get(), is_on); }

void linger_in(PyThreadState *state) {
    if (state->_initialized) set_tracing_in(state, true);  // C code makes states without the GIL
}

void linger_everywhere(void) {
    requests++;
    PyThreadState *state = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    for (; state; state = PyThreadState_Next(state)) linger_in(state);
}

static bool is_lingering(void) {
    if (tracing.request != requests) {
        tracing.request = requests;
        tracing.lingering = lingered < MUCH_LINGERING ? LINGERING : SHORT_LINGERING;
    }
    if (!tracing.lingering) return false;
    return tracing.lingering--, lingered++, true;
}

// An alarm turns tracing back on when it is freed. A frame holds it as `f_trace` until it ends.
static void free_alarm(PyObject *alarm) { set_tracing(true), PyObject_Free(alarm); }
static PyObject *call_alarm(PyObject *alarm, PyObject *args, PyObject *options) { Py_RETURN_NONE; }
static PyTypeObject alarm_type = {PyVarObject_HEAD_INIT(NULL, 0) "safearray.alarm",
                                  sizeof(PyObject), .tp_dealloc = free_alarm,
                                  .tp_call = call_alarm};

static bool can_yield(PyFrameObject *frame) {
    return frame->f_frame->f_code->co_flags & (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR);
}

// A generator may never end, so its caller gets an alarm too.
static void pause_in(PyFrameObject *frame) {
    for (; frame; frame = can_yield(frame) ? frame_before(frame) : NULL)
        if (!frame->f_trace && !(frame->f_trace = PyObject_New(PyObject, &alarm_type)))
            PyErr_Clear();
    set_tracing(false);
}

bool can_hear_lines(void) {
    Py_tracefunc function = PyThreadState_Get()->c_tracefunc;
    return watch.lookout && (!function || function == trace);
}

bool hear_all_lines(PyFrameObject *frame, Code *code) {
    tracing.patience = PATIENCE, tracing.entry_patience = ENTRY_PATIENCE;
    set_tracing(true);
    if (can_hear_lines()) return true;
    watch.has_given_way = true;
    return false;
}

void hear_return_of(PyFrameObject *entry) {}

void wake_at_new_site(PyFrameObject *frame) { open_before_gpu_work(frame); }

PyObject *note_gpu_call(PyObject *module, PyObject *unused) {
    PyFrameObject *frame = PyThreadState_Get()->c_tracefunc ? NULL : PyEval_GetFrame();
    Code *code = NULL;
    while (frame && (code = code_of(frame)) && code->role != USER) frame = frame_before(frame);
    if (frame && code && !is_explaining()) open_before_gpu_work(frame);
    Py_RETURN_NONE;
}

static int trace_other_code(PyFrameObject *frame, Code *code, int event, PyObject *value) {
    PyFrameObject *caller = frame_before(frame);
    Code *calling = caller ? code_of(caller) : NULL;
    bool is_entry = code->role == LIBRARY && calling && calling->role == USER;
    if (event == PyTrace_RETURN) return is_entry && value ? leave_library(frame, value) : 0;
    if (event == PyTrace_CALL && is_entry)
        tracing.entry_patience = ENTRY_PATIENCE, enter_foreign_code(caller, frame);
    else if (is_lingering()) return 0;
    else if (!(is_entry || can_yield(frame)) || --tracing.entry_patience < 0) pause_in(frame);
    return 0;
}

static int trace(PyObject *unused, PyFrameObject *frame, int event, PyObject *value) {
    if (!watch.lookout) return set_tracing(false), 0;
    if (event != PyTrace_CALL && event != PyTrace_LINE && event != PyTrace_RETURN) return 0;
    if (is_explaining()) return event == PyTrace_RETURN ? 0 : (pause_in(frame), 0);
    // On a return by an exception, nothing came back.
    Code *code = event == PyTrace_RETURN && !value ? NULL : code_of(frame);
    if (!code) return 0;
    if (code->role != USER) return trace_other_code(frame, code, event, value);
    if (event == PyTrace_CALL) return 0;
    if (event == PyTrace_RETURN) return leave_frame(frame, code, value) < 0 ? -1 : 0;
    int is_needed = reach_line(frame, code);
    if (is_needed > 0) tracing.patience = PATIENCE, tracing.entry_patience = ENTRY_PATIENCE;
    else if (is_needed < 0) return -1;
    else if (tracing.spent < FIRST_PATIENCE) tracing.spent++;
    else if (tracing.patience > 0) tracing.patience--;
    else pause_in(frame);
    return 0;
}

static Entry executing, printing;

// An import runs a module through `exec`, while tracing is paused in the import system. If that
// code is not the user's, its first event pauses tracing again.
static PyObject *trace_exec(PyObject *module, PyObject *const *args, Py_ssize_t count,
                            PyObject *names) {
    bool has_paused_in_loop = !PyThreadState_Get()->c_tracefunc && tracing.spent >= FIRST_PATIENCE;
    if (has_paused_in_loop && !is_explaining() && !is_in_open_statement()) set_flags_aside();
    set_tracing(true);
    return ((_PyCFunctionFastWithKeywords)executing.real)(module, args, count, names);
}

// What the user's code prints is looked at, however late a library has called that code.
static PyObject *trace_print(PyObject *module, PyObject *const *args, Py_ssize_t count,
                             PyObject *names) {
    if (!PyThreadState_Get()->c_tracefunc && !is_explaining()) open_after_missed(PyEval_GetFrame());
    return ((_PyCFunctionFastWithKeywords)printing.real)(module, args, count, names);
}

// Python calls this for all of a function's arithmetic until the function has warmed up.
static PyObject *trace_operator(const Entry *entry, PyObject *left, PyObject *right) {
    PyObject *result = ((binaryfunc)entry->real)(left, right);
    if (!result || result == Py_NotImplemented) return result;
    if (PyFloat_CheckExact(result) && isfinite(PyFloat_AS_DOUBLE(result))) return result;
    unsigned given = scalar_specials(left) | scalar_specials(right);
    if (!(scalar_specials(result) & ~given)) return result;
    PyFrameObject *frame = PyThreadState_Get()->c_tracefunc ? NULL : PyEval_GetFrame();
    Code *code = frame && !is_explaining() ? code_of(frame) : NULL;
    if (code && is_power_of_two(++site_of(frame, code)->strays)) open_statement(frame);
    return result;
}

PyObject *hear_lines(PyObject *module, PyObject *args) {
    executing.ours = (void *)trace_exec, printing.ours = (void *)trace_print;
    int convention = METH_FASTCALL | METH_KEYWORDS;
    if (PyType_Ready(&alarm_type) < 0 ||
        watch_builtin("builtins", "exec", convention, &executing) < 0 ||
        watch_builtin("builtins", "print", convention, &printing) < 0 ||
        watch_arithmetic(&PyFloat_Type, trace_operator) < 0 ||
        watch_arithmetic(&PyComplex_Type, trace_operator) < 0)
        return NULL;
    tracing.spent = lingered = 0;
    linger_everywhere();
    Py_RETURN_NONE;
}

// Whether our tracing holds an extra reference to an array whose `resize` is being called. While it
// traces, Python binds a method to its object for each call.
bool is_held_by_tracing(PyObject *array) {
    static PyObject *name;
    PyThreadState *state = PyThreadState_Get();
    _PyInterpreterFrame *frame = state->cframe->current_frame;
    if (state->c_tracefunc != trace || state->c_profilefunc || state->tracing || !frame)
        return false;
    if (!name && !(name = PyUnicode_InternFromString("resize"))) return PyErr_Clear(), false;
    PyObject *method = _PyType_Lookup(&PyArray_Type, name);
    PyObject **stack = frame->localsplus + frame->f_code->co_nlocalsplus;
    for (int i = 1; i < frame->f_code->co_stacksize && Py_REFCNT(array) > 2; i++)
        if (stack[i - 1] == method && stack[i] == array) return true;
    return false;
}

PyObject *linger(PyObject *module, PyObject *unused) {
    tracing.spent = FIRST_PATIENCE - SHORT_LINGERING;
    linger_everywhere();
    Py_RETURN_NONE;
}

void stop_hearing_lines(void) { set_tracing(false); }

#endif
