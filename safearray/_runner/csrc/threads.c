// Follows a new thread from its start to its end.
//
// Each thread has its own floating-point flags, which alone show what Python's arithmetic did in a
// pass that had no look. They would end with the thread.
#include "hooks.h"

static const char END[] = "safearray.thread_end";

// This thread's flags that Python's arithmetic may have raised. It never divides by zero, as
// LAPACK does to see whether it gets an Inf and a NaN.
static unsigned pythons_flags(void) {
    unsigned raised = raised_flags();
    return raised & FLAG_DIVIDE ? raised & FLAG_OVERFLOW : raised;
}

// Leaves the thread's own flags raised, since a running statement may still claim them.
PyObject *lost_flags(PyObject *module, PyObject *unused) {
    unsigned flags = watch.lost_flags | pythons_flags();
    watch.lost_flags = 0;
    return PyLong_FromLong(flags);
}

// Runs as Python clears a thread's state: on that thread, or after a fork on the one that is left.
static void end_thread(PyObject *capsule) {
    if (PyCapsule_GetPointer(capsule, END) == PyThreadState_Get())
        watch.lost_flags |= pythons_flags();
}

static int await_end(PyThreadState *state) {
    if (!state->dict && !(state->dict = PyDict_New())) return -1;
    PyObject *capsule = PyCapsule_New(state, END, end_thread);
    int status = capsule ? PyDict_SetItemString(state->dict, END, capsule) : -1;
    Py_XDECREF(capsule);
    return status;
}

// The new thread's state heads the list, and the thread cannot run until we let go of the GIL.
static PyObject *start_thread(const Entry *entry, PyObject *module, PyObject *args,
                              PyObject *options, bool has_options) {
    uint64_t latest = PyThreadState_GetID(PyInterpreterState_ThreadHead(PyInterpreterState_Get()));
    fexcept_t flags;
    fegetexceptflag(&flags, FE_ALL_EXCEPT), feclearexcept(FE_ALL_EXCEPT);  // it would inherit them
    PyObject *result = has_options ? ((PyCFunctionWithKeywords)entry->real)(module, args, options)
                                   : ((PyCFunction)entry->real)(module, args);
    fesetexceptflag(&flags, FE_ALL_EXCEPT);
    PyThreadState *state = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    if (!result || PyThreadState_GetID(state) <= latest) return result;
    linger_in(state);
    if (await_end(state) < 0) PyErr_Clear();
    return result;
}

static Entry starting, starting_joinable;

static PyObject *start_new_thread(PyObject *module, PyObject *args) {
    return start_thread(&starting, module, args, NULL, false);
}

static PyObject *start_joinable_thread(PyObject *module, PyObject *args, PyObject *options) {
    return start_thread(&starting_joinable, module, args, options, true);
}

// `threading` calls the second of these from Python 3.13.
int watch_threads(void) {
    starting.ours = (void *)start_new_thread;
    starting_joinable.ours = (void *)start_joinable_thread;
    if (watch_builtin("_thread", "start_new_thread", METH_VARARGS, &starting) < 0) return -1;
    return watch_builtin("_thread", "start_joinable_thread", METH_VARARGS | METH_KEYWORDS,
                         &starting_joinable);
}
