// Reports when SIGTERM ends the process. A handler of Python's would show in `signal.getsignal`,
// and would wait for a long computation to return. This one has another process make the report,
// from the journals on disk, and then lets the signal take its course.
#include "hooks.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static char **command, **environment;
static pid_t owner;

static void report_and_stop(int number) {
    if (getpid() == owner) {
        owner = 0;
        pid_t reporter = vfork();  // it inherits the blocked signal, so a second cannot stop it
        if (!reporter) execve(command[0], command, environment), _exit(127);
        while (reporter > 0 && waitpid(reporter, NULL, 0) < 0 && errno == EINTR) {
        }
    }
    signal(number, SIG_DFL);
    raise(number);
}

static bool is_handled_by(void (*handler)(int)) {
    struct sigaction action;
    return !sigaction(SIGTERM, NULL, &action) && action.sa_handler == handler;
}

// The array points into the tuple's bytes.
static char **strings_of(PyObject *tuple) {
    char **strings = calloc(PyTuple_GET_SIZE(tuple) + 1, sizeof *strings);
    for (Py_ssize_t i = 0; strings && i < PyTuple_GET_SIZE(tuple); i++)
        if (!(strings[i] = PyBytes_AsString(PyTuple_GET_ITEM(tuple, i))))
            return free(strings), NULL;
    return strings ? strings : (char **)PyErr_NoMemory();
}

PyObject *report_on_sigterm(PyObject *module, PyObject *args) {
    static PyObject *kept;
    PyObject *words, *variables;
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &words, &PyTuple_Type, &variables))
        return NULL;
    if (!is_handled_by(SIG_DFL)) Py_RETURN_NONE;
    free(command), free(environment), environment = NULL;
    if (!(command = strings_of(words)) || !(environment = strings_of(variables))) return NULL;
    Py_XSETREF(kept, Py_NewRef(args));
    owner = getpid();
    struct sigaction action = {.sa_handler = report_and_stop};
    sigaction(SIGTERM, &action, NULL);
    Py_RETURN_NONE;
}

PyObject *leave_sigterm(PyObject *module, PyObject *unused) {
    if (is_handled_by(report_and_stop)) signal(SIGTERM, SIG_DFL);
    Py_RETURN_NONE;
}
