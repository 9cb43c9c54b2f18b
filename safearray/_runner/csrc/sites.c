// What is remembered about each code object and instruction, in the code object's spare storage.
#include "hooks.h"

#if PY_VERSION_HEX < 0x030C0000
#define PyUnstable_Eval_RequestCodeExtraIndex _PyEval_RequestCodeExtraIndex
#define PyUnstable_Code_GetExtra _PyCode_GetExtra
#define PyUnstable_Code_SetExtra _PyCode_SetExtra
#endif

enum { MOST_VERDICTS = 256 };  // the most at one site, which may see endless ufuncs and callers
enum { MOST_FRAMES = 64 };

// The faults that some evidence has meant before. A loop then only adds to their counters.
struct Verdict {
    Verdict *next;
    const void *subject, *function, *site;
    unsigned key;
    uint64_t callers;
    PyObject *action;  // called with the user's frame, if the count depends on what follows
    Py_ssize_t count;  // -1 if this evidence has been wrong, and must always be explained
    Py_ssize_t slots[];
};

static Py_ssize_t storage_index = -1;
static Site nowhere;  // for a thread that has no Python frame

static void forget_verdicts(Site *site) {
    for (Verdict *next; site->verdicts; site->verdicts = next)
        next = site->verdicts->next, Py_XDECREF(site->verdicts->action), free(site->verdicts);
}

static void free_code(void *stored) {
    Code *code = stored;
    if (!code) return;
    for (Py_ssize_t i = 0; code->sites && i < code->length; i++)
        if (code->sites[i]) forget_verdicts(code->sites[i]), free(code->sites[i]);
    free(code->sites), free(code->statement_at), free(code->statements), free(code);
}

int prepare_sites(void) {
    if (storage_index < 0) storage_index = PyUnstable_Eval_RequestCodeExtraIndex(free_code);
    if (storage_index >= 0) return 0;
    PyErr_SetString(PyExc_RuntimeError, "code objects have no spare storage left");
    return -1;
}

static int raise_again(void *error) {
    PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_DECREF((PyObject *)error);
    return -1;
}

// Disposes of an error from a callback of ours. Its own failure, as on too deep a stack or while
// Python shuts down, only hides one call. Any other error is from a signal handler, and is raised
// again later.
void set_error_aside(void) {
    PyObject *own[] = {PyExc_RecursionError, PyExc_MemoryError, PyExc_AttributeError,
                       PyExc_TypeError,      PyExc_NameError,   PyExc_IndexError};
    for (size_t i = 0; i < sizeof own / sizeof *own; i++)
        if (PyErr_ExceptionMatches(own[i])) return PyErr_Clear();
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (Py_AddPendingCall(raise_again, error) < 0) Py_XDECREF(error);
    Py_XDECREF(type), Py_XDECREF(traceback);
}

static Code *learn_code(PyObject *object, Code *code) {
    if (!code) {
        if (!(code = calloc(1, sizeof *code))) return NULL;
        code->length = Py_SIZE(object);
        if (PyUnstable_Code_SetExtra(object, storage_index, code) < 0)
            return free(code), PyErr_Clear(), NULL;
    }
    PyObject *args = PyTuple_Pack(1, ((PyCodeObject *)object)->co_filename);
    PyObject *role = args ? call_unwatched(watch.role_of, args) : NULL;
    Py_XDECREF(args);
    if (!role) return set_error_aside(), NULL;
    if (!PyLong_Check(role)) return Py_DECREF(role), NULL;  // Python is emptying its modules
    if (code->session == watch.session) return Py_DECREF(role), code;  // another thread was first
    code->role = (Role)PyLong_AsLong(role), code->session = watch.session;
    Py_DECREF(role);
    for (Py_ssize_t i = 0; code->sites && i < code->length; i++)
        if (code->sites[i]) forget_verdicts(code->sites[i]), *code->sites[i] = (Site){0};
    free(code->statement_at), free(code->statements);
    code->statement_at = NULL, code->statements = NULL, code->sampled = 0, code->is_heard = false;
    return code;
}

inline Code *code_of(PyFrameObject *frame) {
    PyObject *object = (PyObject *)PyFrame_GetCode(frame);
    Py_DECREF(object);  // the frame keeps it
    void *stored = NULL;
    PyUnstable_Code_GetExtra(object, storage_index, &stored);
    Code *code = stored;
    if (code && code->session == watch.session) return code;
    return watch.role_of ? learn_code(object, code) : NULL;
}

inline Site *site_of(PyFrameObject *frame, Code *code) {
    int offset = PyFrame_GetLasti(frame);
    Py_ssize_t unit = offset < 0 ? 0 : offset / 2;
    if (!code->sites) code->sites = calloc(code->length, sizeof *code->sites);
    if (!code->sites || unit >= code->length) return &nowhere;
    if (!code->sites[unit]) code->sites[unit] = calloc(1, sizeof(Site));
    return code->sites[unit] ? code->sites[unit] : &nowhere;
}

PyFrameObject *frame_before(PyFrameObject *frame) {
    PyFrameObject *before = PyFrame_GetBack(frame);
    Py_XDECREF(before);  // it is running, so its thread keeps it
    return before;
}

// Returns the site, having cleared whatever in it refers to an earlier journal's counters.
static Site *current(Site *site) {
    if (site->generation != watch.generation)
        forget_verdicts(site), site->library_code = NULL, site->generation = watch.generation;
    return site;
}

static void add_to_counter(Py_ssize_t slot) {
    if (slot > 0 && slot < watch.slots) watch.counters[slot]++;
}

// Counts a call that a library makes for the user's line, which called the frame `entry`.
static void count_for_line(Site *site, PyFrameObject *user, PyFrameObject *entry) {
    PyCodeObject *code = PyFrame_GetCode(entry);
    Py_DECREF(code);
    if (current(site)->library_code != code) {
        PyObject *args = PyTuple_Pack(1, user);
        PyObject *slot = args ? call_unwatched(watch.note_library, args) : NULL;
        Py_XDECREF(args);
        if (!slot) set_error_aside();
        site->library_code = code, site->library_slot = slot ? PyLong_AsSsize_t(slot) : 0;
        Py_XDECREF(slot);
    }
    add_to_counter(site->library_slot);
    enter_foreign_code(user, entry);
}

// Finds who is calling NumPy, or returns false if we are. A call from the standard library counts
// as its caller's.
bool find_caller(Caller *caller) {
    PyFrameObject *frame = PyEval_GetFrame();
    Code *code = NULL;
    caller->is_direct = true, caller->is_library = false;
    while (frame && (code = code_of(frame)) && code->role == NUMPY)
        frame = frame_before(frame), caller->is_direct = false;
    caller->frame = frame, caller->user = NULL, caller->site = caller->user_site = &nowhere;
    if (!frame) return true;
    if (!code || code->role == OURS) return false;
    caller->site = caller->user_site = site_of(frame, code);
    if (code->role == USER) return caller->user = frame, true;
    PyFrameObject *entry = NULL;
    for (; code->role != USER; code = code_of(frame)) {
        caller->is_library |= code->role == LIBRARY;
        entry = frame, frame = frame_before(frame);
        if (!frame || !code_of(frame)) return true;
    }
    caller->user = frame, caller->user_site = site_of(frame, code);
    if (caller->is_library && watch.note_library) count_for_line(caller->user_site, frame, entry);
    return true;
}

PyObject *calls_in(PyObject *module, PyObject *object) {
    void *stored = NULL;
    if (PyUnstable_Code_GetExtra(object, storage_index, &stored) < 0) return NULL;
    Code *code = stored;
    PyObject *pairs = PyList_New(0);
    for (Py_ssize_t i = 0; pairs && code && code->sites && i < code->length; i++) {
        if (!code->sites[i]) continue;
        PyObject *pair = Py_BuildValue("nK", 2 * i, (unsigned long long)code->sites[i]->calls);
        if (!pair || PyList_Append(pairs, pair) < 0) Py_CLEAR(pairs);
        Py_XDECREF(pair);
    }
    return pairs;
}

static const void *function_of(const Call *call) {
    PyObject *self = call->self;
    return self && Py_TYPE(self)->tp_call ? self : NULL;
}

// A digest of the user's instructions that have led to the call. As in `findings.identity_of`,
// their order and their number of times do not count.
static uint64_t digest_of_callers(const Call *call) {
    const Site *seen[MOST_FRAMES];
    int count = 0;
    uint64_t digest = 0;
    PyFrameObject *frame = call->caller.frame;
    for (int depth = 0; frame && depth < MOST_FRAMES; frame = frame_before(frame), depth++) {
        Code *code = code_of(frame);
        if (!code || code->role != USER) continue;
        int place = 0;
        for (seen[count] = site_of(frame, code); seen[place] != seen[count];) place++;
        if (place < count) continue;
        uint64_t mixed = (uintptr_t)seen[count++] * 0x9E3779B97F4A7C15;
        digest += (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9;
    }
    return digest;
}

static Verdict *find_verdict(const Call *call, unsigned key, uint64_t callers, int *passed) {
    Verdict *verdict = current(call->caller.user_site)->verdicts;
    for (; verdict; verdict = verdict->next, ++*passed)
        if (verdict->key == key && verdict->subject == call->subject &&
            verdict->function == function_of(call) && verdict->site == call->caller.site &&
            (verdict->callers == callers || (verdict->count <= 0 && !verdict->action)))
            break;
    return verdict;
}

// Counts evidence that has been explained at this site before, and returns 1. Returns 0 if it must
// be explained now, or -1 if the verdict's action has raised.
int count_recurrence(const Call *call, unsigned key) {
    Verdict *verdict = find_verdict(call, key, digest_of_callers(call), &(int){0});
    for (Py_ssize_t i = 0; verdict && i < verdict->count; i++) add_to_counter(verdict->slots[i]);
    if (!verdict || !verdict->action) return verdict && verdict->count >= 0;
    PyObject *args = PyTuple_Pack(1, call->caller.user ? (PyObject *)call->caller.user : Py_None);
    PyObject *done = args ? call_unwatched(verdict->action, args) : NULL;
    Py_XDECREF(args), Py_XDECREF(done);
    return done ? 1 : -1;
}

// `meaning` is the explainer's: a tuple of the faults' counters, a verdict's action, or None if the
// evidence was wrong.
void remember_verdict(const Call *call, unsigned key, PyObject *meaning) {
    int known = 0;
    uint64_t callers = digest_of_callers(call);
    if (find_verdict(call, key, callers, &known) || known >= MOST_VERDICTS) return;
    PyObject *action = PyCallable_Check(meaning) ? meaning : NULL;
    Py_ssize_t count = PyTuple_Check(meaning) ? PyTuple_GET_SIZE(meaning) : action ? 0 : -1;
    Verdict *verdict = malloc(sizeof *verdict + (count + 1) * sizeof *verdict->slots);
    if (!verdict) return;
    Site *site = call->caller.user_site;
    *verdict = (Verdict){site->verdicts,     call->subject, function_of(call),
                         call->caller.site,  key,           callers,
                         Py_XNewRef(action), count};
    for (Py_ssize_t i = 0; i < count; i++)
        verdict->slots[i] = PyLong_AsSsize_t(PyTuple_GET_ITEM(meaning, i));
    site->verdicts = verdict;
}
