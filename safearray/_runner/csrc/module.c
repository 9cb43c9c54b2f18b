// The functions that Python calls. `hooks.pyi` says what each does.
#include "hooks.h"

#include "_frames.h"

static Py_buffer counters;
static uint64_t spare_counter;

static void release_counters(void) {
    watch.counters = &spare_counter, watch.slots = 1, watch.generation++;
    if (counters.obj) PyBuffer_Release(&counters);
}

static PyObject *count_in(PyObject *module, PyObject *buffer) {
    release_counters();
    if (PyObject_GetBuffer(buffer, &counters, PyBUF_WRITABLE) < 0) return NULL;
    watch.counters = counters.buf, watch.slots = counters.len / sizeof *watch.counters;
    Py_RETURN_NONE;
}

static PyObject *start(PyObject *module, PyObject *args) {
    PyObject *explain, *role_of, *note_library, *traits, *errstate;
    int is_detecting, notes_wraparound;
    if (!PyArg_ParseTuple(args, "OOOO!O!pp", &explain, &role_of, &note_library, &PyDict_Type,
                          &traits, &PyContextVar_Type, &errstate, &is_detecting, &notes_wraparound))
        return NULL;
    if (_import_array() < 0 || prepare_sites() < 0) return NULL;
    release_counters();
    Py_XSETREF(watch.role_of, Py_NewRef(role_of));
    Py_XSETREF(watch.note_library, Py_NewRef(note_library));
    Py_XSETREF(watch.traits, Py_NewRef(traits));
    Py_XSETREF(watch.errstate, Py_NewRef(errstate));
    Py_XSETREF(watch.explain, Py_NewRef(explain));
    watch.is_detecting = is_detecting, watch.notes_wraparound = notes_wraparound;
    watch.has_given_way = false, watch.lost_flags = 0, watch.session++;
    Py_RETURN_NONE;
}

static PyObject *stop(PyObject *module, PyObject *unused) {
    Py_CLEAR(watch.lookout);
    stop_hearing_lines();
    Py_CLEAR(watch.explain);
    Py_CLEAR(watch.role_of);
    Py_CLEAR(watch.note_library);
    Py_CLEAR(watch.traits);
    Py_CLEAR(watch.errstate);
    Py_CLEAR(watch.is_our_step);
    watch.is_detecting = false;
    release_counters(), free_scratch();
    return restore_entries() < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *look_out_with(PyObject *module, PyObject *lookout) {
    Py_XSETREF(watch.lookout, Py_NewRef(lookout));
    take_stray_flags();
    return watch_threads() < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *member_of(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 3 || !PyType_Check(args[0]) || !PyUnicode_Check(args[1]))
        return PyErr_Format(PyExc_TypeError, "expected a class, a name and a default");
    PyObject *member = _PyType_Lookup((PyTypeObject *)args[0], args[1]);
    return Py_NewRef(member ? member : args[2]);
}

static PyObject *unwatched(PyObject *module, PyObject *function) {
    PyObject *none = PyTuple_New(0), *result = none ? call_unwatched(function, none) : NULL;
    Py_XDECREF(none);
    return result;
}

static PyObject *unclaimed_flags(PyObject *module, PyObject *unused) {
    return PyLong_FromLong(take_unclaimed_flags());
}

static PyObject *has_given_way(PyObject *module, PyObject *unused) {
    return PyBool_FromLong(watch.has_given_way);
}

static PyObject *skip_while(PyObject *module, PyObject *args) {
    PyObject *variable;
    if (!PyArg_ParseTuple(args, "O!", &PyContextVar_Type, &variable)) return NULL;
    Py_XSETREF(watch.is_our_step, Py_NewRef(variable));
    Py_RETURN_NONE;
}

static PyObject *add_method(PyObject *module, PyObject *args) {
    PyObject *function;
    Subject subject;
    if (!PyArg_ParseTuple(args, "OiIO", &function, &subject.style, &subject.traits, &subject.tag))
        return NULL;
    return watch_method(function, subject) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *add_slot(PyObject *module, PyObject *args) {
    PyTypeObject *type;
    const char *name;
    Subject subject;
    if (!PyArg_ParseTuple(args, "O!siIO", &PyType_Type, &type, &name, &subject.style,
                          &subject.traits, &subject.tag))
        return NULL;
    return watch_slot(type, name, subject) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *variable(PyObject *module, PyObject *args) {
    PyObject *frame, *name;
    Py_ssize_t index;
    int is_cell;
    if (!PyArg_ParseTuple(args, "O!Unp", &PyFrame_Type, &frame, &name, &index, &is_cell))
        return NULL;
    return safearray_variable(frame, name, index, is_cell, Py_None);
}

static PyMethodDef functions[] = {
    {"start", start, METH_VARARGS},
    {"stop", stop, METH_NOARGS},
    {"count_in", count_in, METH_O},
    {"look_out_with", look_out_with, METH_O},
    {"hear_lines", hear_lines, METH_VARARGS},
#if PY_VERSION_HEX >= 0x030C0000
    {"on_start", (PyCFunction)on_start, METH_FASTCALL},
    {"on_line", (PyCFunction)on_line, METH_FASTCALL},
    {"on_return", (PyCFunction)on_return, METH_FASTCALL},
#endif
    {"note_gpu_call", note_gpu_call, METH_NOARGS},
    {"linger", linger, METH_NOARGS},
    {"has_given_way", has_given_way, METH_NOARGS},
    {"hold_statement", hold_statement, METH_O},
    {"follow_statements", follow_statements, METH_VARARGS},
    {"passes_in", passes_in, METH_VARARGS},
    {"expect_cleaning", expect_cleaning, METH_O},
    {"unclaimed_flags", unclaimed_flags, METH_NOARGS},
    {"lost_flags", lost_flags, METH_NOARGS},
    {"ask_live_threads", ask_live_threads, METH_NOARGS},
    {"forget_parent", forget_parent, METH_NOARGS},
    {"member_of", (PyCFunction)member_of, METH_FASTCALL},
    {"unwatched", unwatched, METH_O},
    {"specials_of", specials_of, METH_O},
    {"peak_of", peak_of, METH_O},
    {"skip_while", skip_while, METH_VARARGS},
    {"watch_method", add_method, METH_VARARGS},
    {"watch_slot", add_slot, METH_VARARGS},
    {"redirect", redirect, METH_VARARGS},
    {"set_mutable", set_mutable, METH_VARARGS},
    {"learn_cupy", learn_cupy, METH_VARARGS},
    {"new_cupy_array", (PyCFunction)new_cupy_array, METH_FASTCALL | METH_KEYWORDS},
    {"header_of", header_of, METH_O},
    {"array_from", (PyCFunction)array_from, METH_FASTCALL},
    {"part_of", (PyCFunction)part_of, METH_FASTCALL},
    {"signature_of", (PyCFunction)signature_of, METH_FASTCALL},
    {"calls_in", calls_in, METH_O},
    {"variable", variable, METH_VARARGS},
    {"report_on_sigterm", report_on_sigterm, METH_VARARGS},
    {"leave_sigterm", leave_sigterm, METH_NOARGS},
    {NULL},
};

PyMODINIT_FUNC PyInit_hooks(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "safearray._runner.hooks", NULL, -1,
                                     functions};
#define NAMED(constant)     \
    {                       \
        #constant, constant \
    }
    static const struct {
        const char *name;
        long value;
    } constants[] = {
        NAMED(ELEMENTWISE),
        NAMED(FOLD),
        NAMED(UPDATE_AT),
        NAMED(FUNCTION),
        NAMED(KERNEL),
        NAMED(CONVERSION),
        NAMED(ASSIGNMENT),
        NAMED(INDEXING),
        NAMED(RESIZING),
        NAMED(SCALAR),
        NAMED(FAULTS_ON_REALS),
        NAMED(FAULTS_ON_COMPLEX),
        NAMED(FAULTS_ON_INTEGERS),
        NAMED(FLAGS_SHOW_REALS),
        NAMED(FLAGS_SHOW_COMPLEX),
        NAMED(IS_FOREIGN),
        NAMED(IS_UNWATCHED),
        NAMED(SKIPS_NAN),
        NAMED(ADDS),
        NAMED(SUBTRACTS),
        NAMED(MULTIPLIES),
        NAMED(DIVIDES),
        NAMED(FLOORS),
        NAMED(TAKES_REMAINDER),
        NAMED(NEGATES),
        NAMED(TAKES_MAGNITUDE),
        NAMED(SELECTS),
        NAMED(WARNS),
        NAMED(SETS_FIELD),
        NAMED(RAISES),
        NAMED(FLAG_DIVIDE),
        NAMED(FLAG_OVERFLOW),
        NAMED(FLAG_INVALID),
        NAMED(MAY_WRAP),
        NAMED(MADE_NAN),
        NAMED(MADE_INF),
        NAMED(ANY_FLAG),
        NAMED(IN_DOUBT),
        NAMED(BAD_INDEX),
        NAMED(USER),
        NAMED(LIBRARY),
        NAMED(NUMPY),
        NAMED(STANDARD),
        NAMED(OURS),
    };
    PyObject *module = PyModule_Create(&definition);
    for (size_t i = 0; module && i < sizeof constants / sizeof *constants; i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0)
            Py_CLEAR(module);
    release_counters();
    return module;
}
