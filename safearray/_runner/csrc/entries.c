// Swaps the pointers through which NumPy's objects enter C, and swaps them back.
//
// A C function has no closure, so each real function gets an entry point of its own from a pool.
// The two stay paired for good: Python compares slots, and others may have copied our pointer.
#include "hooks.h"

#if PY_VERSION_HEX < 0x030C0000
#define PyType_GetDict(type) Py_XNewRef((type)->tp_dict)
#endif

typedef PyObject *(*Ternary)(const Entry *, PyObject *, PyObject *, PyObject *);

// clang-format off
// The pools. An entry point's name ends in its index, in octal.
#define TIMES_8(DO, n) DO(n##0) DO(n##1) DO(n##2) DO(n##3) DO(n##4) DO(n##5) DO(n##6) DO(n##7)
#define TIMES_16(DO) TIMES_8(DO, 000) TIMES_8(DO, 001)
#define TIMES_64(DO, n)                                                         \
    TIMES_8(DO, n##0) TIMES_8(DO, n##1) TIMES_8(DO, n##2) TIMES_8(DO, n##3)     \
    TIMES_8(DO, n##4) TIMES_8(DO, n##5) TIMES_8(DO, n##6) TIMES_8(DO, n##7)
#define TIMES_128(DO) TIMES_64(DO, 00) TIMES_64(DO, 01)

static Entry unary[64], binary[128], ternary[64], fast[64], fast_positional[16], comparing[16],
    item_setting[16], attribute_setting[16];

#define UNARY(n) static PyObject *unary_##n(PyObject *a) { return operate_on_one(unary + n, a); }
#define BINARY(n)                                             \
    static PyObject *binary_##n(PyObject *a, PyObject *b) {   \
        return ((Binary)binary[n].handler)(binary + n, a, b); \
    }
#define TERNARY(n)                                                        \
    static PyObject *ternary_##n(PyObject *a, PyObject *b, PyObject *c) { \
        return ((Ternary)ternary[n].handler)(ternary + n, a, b, c);       \
    }
#define FAST(n)                                                                                 \
    static PyObject *fast_##n(PyObject *a, PyObject *const *b, Py_ssize_t count, PyObject *c) { \
        return call_fast(fast + n, a, b, count, c);                                             \
    }
#define RARE(n)                                                                               \
    static PyObject *fast_positional_##n(PyObject *a, PyObject *const *b, Py_ssize_t count) { \
        return call_fast_positional(fast_positional + n, a, b, count);                        \
    }                                                                                         \
    static PyObject *comparing_##n(PyObject *a, PyObject *b, int c) {                         \
        return compare(comparing + n, a, b, c);                                               \
    }                                                                                         \
    static int item_setting_##n(PyObject *a, PyObject *b, PyObject *c) {                      \
        return set_item(item_setting + n, a, b, c);                                           \
    }                                                                                         \
    static int attribute_setting_##n(PyObject *a, PyObject *b, void *c) {                     \
        return set_attribute(attribute_setting + n, a, b, c);                                 \
    }
TIMES_64(UNARY, 00) TIMES_128(BINARY) TIMES_64(TERNARY, 00) TIMES_64(FAST, 00) TIMES_16(RARE)

static void fill_pools(void) {
#define FILL(pool, n) pool[n].ours = (void *)pool##_##n;
#define FILL_COMMON(n) FILL(unary, n) FILL(ternary, n) FILL(fast, n)
#define FILL_BINARY(n) FILL(binary, n)
#define FILL_RARE(n) \
    FILL(fast_positional, n) FILL(comparing, n) FILL(item_setting, n) FILL(attribute_setting, n)
    TIMES_64(FILL_COMMON, 00) TIMES_128(FILL_BINARY) TIMES_16(FILL_RARE)
}

// clang-format on

typedef struct {
    Entry *entries;
    size_t size;
    void *handler;
} Pool;
#define POOL(entries, handler) ((Pool){entries, sizeof entries / sizeof *entries, (void *)handler})

static Entry *entry_for(Pool pool, void *real, Subject subject) {
    if (!unary[0].ours) fill_pools();
    for (Entry *entry = pool.entries; real && entry < pool.entries + pool.size; entry++) {
        // Ufuncs and functions have one real `tp_call`, and differ in their style.
        bool is_paired = entry->real == real && entry->subject.style == subject.style;
        if (entry->real && !is_paired && entry->ours != real) continue;
        if (!entry->real) entry->real = real;
        PyObject *earlier = entry->subject.tag;
        entry->handler = pool.handler, entry->subject = subject;
        Py_INCREF(subject.tag), Py_XDECREF(earlier);
        return entry;
    }
    PyErr_SetString(PyExc_LookupError,
                    real ? "NumPy has too many functions" : "NumPy lacks a slot");
    return NULL;
}

// One pointer in a method's definition, or one slot of a type and of all its subclasses.
typedef struct {
    Entry *entry;
    void **pointer;
    PyTypeObject *type;
    size_t table, offset;  // of the slot's table in the type (0 for none), and of the slot in it
} Swap;

static Swap swaps[512];
static size_t swap_count;

static void **slot_in(PyTypeObject *type, const Swap *swap) {
    char *table = swap->table ? *(char **)((char *)type + swap->table) : (char *)type;
    return table ? (void **)(table + swap->offset) : NULL;
}

static int replace_in_type(PyTypeObject *type, const Swap *swap, void *old, void *new) {
    void **slot = slot_in(type, swap);
    if (slot && *slot == old) *slot = new;
    // A call such as `x.__mul__(y)` goes through the type's wrapper descriptors, and a new subclass
    // takes its slots from them.
    PyObject *member, *members = PyType_GetDict(type);
    for (Py_ssize_t i = 0; members && PyDict_Next(members, &i, NULL, &member);)
        if (Py_IS_TYPE(member, &PyWrapperDescr_Type) &&
            ((PyWrapperDescrObject *)member)->d_wrapped == old)
            ((PyWrapperDescrObject *)member)->d_wrapped = new;
    Py_XDECREF(members);
    PyObject *children = PyObject_CallMethod((PyObject *)&PyType_Type, "__subclasses__", "O", type);
    int status = children ? 0 : -1;
    for (Py_ssize_t i = 0; !status && i < PyList_GET_SIZE(children); i++)
        status = replace_in_type((PyTypeObject *)PyList_GET_ITEM(children, i), swap, old, new);
    Py_XDECREF(children);
    return status;
}

static int apply(const Swap *swap, bool is_ours) {
    void *old = is_ours ? swap->entry->real : swap->entry->ours;
    void *new = is_ours ? swap->entry->ours : swap->entry->real;
    if (!swap->type) return *swap->pointer = *swap->pointer == old ? new : *swap->pointer, 0;
    // Each ufunc has its own vectorcall pointer. With the flag cleared, the calls of all ufuncs,
    // even future ones, come through `tp_call`, where the real function follows that pointer.
    if (!swap->table && swap->offset == offsetof(PyTypeObject, tp_call) &&
        swap->type->tp_vectorcall_offset) {
        if (is_ours) swap->type->tp_flags &= ~Py_TPFLAGS_HAVE_VECTORCALL;
        else swap->type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    }
    return replace_in_type(swap->type, swap, old, new);
}

static Entry hashing;

// Python hashes a builtin function by its C pointer. Tables that have `np.array` for a key must
// find it whether they were made before our swap or after.
static Py_hash_t hash_as_before(PyObject *function) {
    PyMethodDef *method = ((PyCFunctionObject *)function)->m_ml;
    void *pointer = (void *)method->ml_meth;
    const Swap *swap = swaps;
    while (swap < swaps + swap_count && swap->pointer != (void **)&method->ml_meth) swap++;
    if (swap == swaps + swap_count) return ((hashfunc)hashing.real)(function);
    method->ml_meth = (PyCFunction)swap->entry->real;
    Py_hash_t hash = ((hashfunc)hashing.real)(function);
    method->ml_meth = (PyCFunction)pointer;
    return hash;
}

static int keep_hashes(void) {
    if (!hashing.real) hashing = (Entry){(void *)PyCFunction_Type.tp_hash, (void *)hash_as_before};
    swaps[0] = (Swap){&hashing, NULL, &PyCFunction_Type, 0, offsetof(PyTypeObject, tp_hash)};
    return apply(&swaps[swap_count++], true);
}

static int make_swap(Swap swap) {
    if (!swap_count && keep_hashes() < 0) return -1;
    if (swap_count == sizeof swaps / sizeof *swaps)
        return PyErr_SetString(PyExc_LookupError, "NumPy has too many functions"), -1;
    swaps[swap_count++] = swap;
    return apply(&swap, true);
}

static int add_swap(Swap swap, Pool pool, Subject subject) {
    void **pointer = swap.type ? slot_in(swap.type, &swap) : swap.pointer;
    if (!(swap.entry = entry_for(pool, *pointer, subject))) return -1;
    swap.entry->offset = swap.offset;
    return make_swap(swap);
}

int restore_entries(void) {
    int status = 0;
    while (swap_count && !status) status = apply(&swaps[--swap_count], false);
    return status;
}

static int refuse(const char *what) {
    PyErr_Format(PyExc_LookupError, "%s is not of a known form", what);
    return -1;
}

// Watches a builtin function, a method's descriptor, or an attribute's setter.
int watch_method(PyObject *function, Subject subject) {
    if (Py_IS_TYPE(function, &PyGetSetDescr_Type)) {
        Swap swap = {.pointer = (void **)&((PyGetSetDescrObject *)function)->d_getset->set};
        return add_swap(swap, POOL(attribute_setting, NULL), subject);
    }
    PyMethodDef *method;
    if (PyCFunction_Check(function)) method = ((PyCFunctionObject *)function)->m_ml;
    else if (Py_IS_TYPE(function, &PyMethodDescr_Type))
        method = ((PyMethodDescrObject *)function)->d_method;
    else return refuse(Py_TYPE(function)->tp_name);
    Swap swap = {.pointer = (void **)&method->ml_meth};
    switch (method->ml_flags) {
        case METH_FASTCALL | METH_KEYWORDS: return add_swap(swap, POOL(fast, NULL), subject);
        case METH_FASTCALL: return add_swap(swap, POOL(fast_positional, NULL), subject);
        case METH_VARARGS | METH_KEYWORDS:
            return add_swap(swap, POOL(ternary, call_with_keywords), subject);
        case METH_VARARGS: return add_swap(swap, POOL(binary, call_positional), subject);
        default: return refuse(method->ml_name);
    }
}

// Sends the calls of one of Python's functions to `entry->ours`, unless a program has replaced it.
int watch_builtin(const char *module_name, const char *name, int convention, Entry *entry) {
    PyObject *module = PyImport_ImportModule(module_name);
    if (!module) return -1;
    PyObject *function = PyDict_GetItemString(PyModule_GetDict(module), name);
    Py_DECREF(module);
    if (!function || !PyCFunction_Check(function)) return 0;
    PyMethodDef *method = ((PyCFunctionObject *)function)->m_ml;
    if (method->ml_flags != convention) return 0;
    if (!entry->real) entry->real = (void *)method->ml_meth;
    return make_swap((Swap){entry, (void **)&method->ml_meth});
}

// Sends to `handler` those operators of a Python number that can overflow without an error.
int watch_arithmetic(PyTypeObject *type, Binary handler) {
    size_t offsets[] = {offsetof(PyNumberMethods, nb_add), offsetof(PyNumberMethods, nb_subtract),
                        offsetof(PyNumberMethods, nb_multiply),
                        offsetof(PyNumberMethods, nb_true_divide)};
    for (size_t i = 0; i < sizeof offsets / sizeof *offsets; i++) {
        Swap swap = {NULL, NULL, type, offsetof(PyTypeObject, tp_as_number), offsets[i]};
        if (add_swap(swap, POOL(binary, handler), (Subject){SCALAR, 0, Py_None}) < 0) return -1;
    }
    return 0;
}

int watch_slot(PyTypeObject *type, const char *name, Subject subject) {
#define IN_TYPE(slot) #slot, 0, offsetof(PyTypeObject, slot)
#define IN_NUMBER(slot) #slot, offsetof(PyTypeObject, tp_as_number), offsetof(PyNumberMethods, slot)
#define IN_MAPPING(slot) \
    #slot, offsetof(PyTypeObject, tp_as_mapping), offsetof(PyMappingMethods, slot)
    const struct {
        const char *name;
        size_t table, offset;
        Pool pool;
    } slots[] = {
        {IN_TYPE(tp_call), POOL(ternary, call_with_keywords)},
        {IN_TYPE(tp_new), POOL(ternary, call_with_keywords)},
        {IN_TYPE(tp_richcompare), POOL(comparing, NULL)},
        {IN_MAPPING(mp_subscript), POOL(binary, get_item)},
        {IN_MAPPING(mp_ass_subscript), POOL(item_setting, NULL)},
        {IN_NUMBER(nb_add), POOL(binary, operate_or_pass)},
        {IN_NUMBER(nb_subtract), POOL(binary, operate_or_pass)},
        {IN_NUMBER(nb_multiply), POOL(binary, operate_or_pass)},
        {IN_NUMBER(nb_true_divide), POOL(binary, operate_or_pass)},
        {IN_NUMBER(nb_floor_divide), POOL(binary, operate_or_pass)},
        {IN_NUMBER(nb_remainder), POOL(binary, operate_or_pass)},
        {IN_NUMBER(nb_divmod), POOL(binary, operate_or_pass)},
        {IN_NUMBER(nb_power), POOL(ternary, raise_to_power)},
        {IN_NUMBER(nb_negative), POOL(unary, NULL)},
        {IN_NUMBER(nb_absolute), POOL(unary, NULL)},
    };
    for (size_t i = 0; i < sizeof slots / sizeof *slots; i++) {
        Swap swap = {.type = type, .table = slots[i].table, .offset = slots[i].offset};
        if (strcmp(slots[i].name, name)) continue;
        return slot_in(type, &swap) ? add_swap(swap, slots[i].pool, subject)
                                    : refuse(type->tp_name);
    }
    return refuse(name);
}
