// Follows a new thread from its start to its end.
//
// Each thread has its own floating-point flags, which alone show what Python's arithmetic did in a
// pass that had no look. They would end with the thread.
#include "hooks.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char END[] = "safearray.thread_end";

// Those of a thread's flags that Python's arithmetic may have raised. It never divides by zero, as
// LAPACK does to see whether it gets an Inf and a NaN.
static unsigned pythons(unsigned flags) {
    return flags & FLAG_DIVIDE ? flags & FLAG_OVERFLOW : flags;
}

PyObject *lost_flags(PyObject *module, PyObject *unused) {
    unsigned flags = watch.lost_flags | (is_in_open_statement() ? 0 : pythons(raised_flags()));
    watch.lost_flags = 0;
    return PyLong_FromLong(flags);
}

#if defined __linux__ && defined __x86_64__

enum { LONGEST_WAIT = 1000, PAUSE = 100 };  // pauses, and the microseconds of each

static atomic_uint answers, answered_flags;

// A handler gets flags of its own. Those of the thread are in the context that was saved.
static void answer(int number, siginfo_t *about, void *context) {
    fpregset_t saved = ((ucontext_t *)context)->uc_mcontext.fpregs;
    answered_flags |= pythons(flags_among(saved->mxcsr | saved->swd));
    answers++;
}

// Only a signal reaches a thread that is blocked or busy. SIGURG does nothing if it comes too late.
PyObject *ask_live_threads(PyObject *module, PyObject *unused) {
    struct sigaction before, ours = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO | SA_RESTART};
    if (sigaction(SIGURG, &ours, &before) < 0) return PyErr_SetFromErrno(PyExc_OSError);
    unsigned asked = answers = answered_flags = 0;
    PyThreadState *state = PyInterpreterState_ThreadHead(PyInterpreterState_Get());
    for (; state; state = PyThreadState_Next(state))
        if (state != PyThreadState_Get())
            asked += !syscall(SYS_tgkill, getpid(), (pid_t)state->native_thread_id, SIGURG);
    for (int pauses = 0; answers < asked && pauses < LONGEST_WAIT; pauses++) usleep(PAUSE);
    sigaction(SIGURG, &before, NULL);
    watch.lost_flags |= answered_flags;
    Py_RETURN_NONE;
}

#else

PyObject *ask_live_threads(PyObject *module, PyObject *unused) { Py_RETURN_NONE; }

#endif

// Runs as Python clears a thread's state: on that thread, or after a fork on the one that is left.
static void end_thread(PyObject *capsule) {
    if (PyCapsule_GetPointer(capsule, END) == PyThreadState_Get())
        watch.lost_flags |= pythons(raised_flags());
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
