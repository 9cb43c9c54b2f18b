// Reads and writes the structs of CuPy's arrays, which costs a tenth of what its attributes and
// constructors do. `device/cupy_api.py` tries all of this on samples before anything relies on it.
#include "hooks.h"

// A std::vector<Py_ssize_t>, whose memory C++ gets from malloc.
typedef struct {
    Py_ssize_t *begin, *end, *limit;
} Vector;

typedef struct {
    PyObject_HEAD void *methods;
    intptr_t address;
    int device;
    PyObject *memory;
} CupyPointer;

typedef struct {
    PyObject_HEAD void *methods;
    PyObject *weak_references;
    Py_ssize_t size;
    Vector shape, strides;
    int is_c_contiguous, is_f_contiguous, has_short_offsets;
    PyArray_Descr *dtype;
    CupyPointer *data;
    PyObject *base;
} CupyArray;

enum { MOST_AXES = 16, MOST_ARRAYS = 32, MOST_WORDS = 512 };
enum { MOST_ELEMENTS = 1 << 26 };  // the most in a new array, so 32 bits hold its byte offsets

// All that an array's struct says, but for its dtype and its memory.
typedef struct {
    Py_ssize_t size, ndim, shape[MOST_AXES], strides[MOST_AXES];
    int is_c_contiguous, is_f_contiguous, has_short_offsets;
} Header;

static PyTypeObject *array_type, *pointer_type, *numpy_integer, *numpy_scalar, *numpy_dtype;
static PyObject *no_arguments, *own_new, *allocate;

static Py_ssize_t length_of(const Vector *vector) { return vector->end - vector->begin; }

PyObject *learn_cupy(PyObject *module, PyObject *args) {
    CupyArray *sample;
    PyObject *data, *new, *allocator, *integer, *scalar, *dtype;
    if (!PyArg_ParseTuple(args, "OOOO(O!O!O!)", &sample, &data, &new, &allocator, &PyType_Type,
                          &integer, &PyType_Type, &scalar, &PyType_Type, &dtype))
        return NULL;
    array_type = NULL;
    if (Py_TYPE(sample)->tp_base->tp_basicsize != sizeof(CupyArray) ||
        Py_TYPE(data)->tp_basicsize != sizeof(CupyPointer) || (PyObject *)sample->data != data ||
        sample->base != Py_None || length_of(&sample->shape) != 2 ||
        length_of(&sample->strides) != 2)
        Py_RETURN_FALSE;
    if (!no_arguments && !(no_arguments = PyTuple_New(0))) return NULL;
    array_type = (PyTypeObject *)Py_NewRef(Py_TYPE(sample)), pointer_type = Py_TYPE(data);
    numpy_integer = (PyTypeObject *)integer, numpy_scalar = (PyTypeObject *)scalar;
    numpy_dtype = (PyTypeObject *)dtype;
    Py_XSETREF(allocate, Py_NewRef(allocator));
    Py_XSETREF(own_new, Py_NewRef(new));
    Py_RETURN_TRUE;
}

static PyObject *blank_array(void) {
    return array_type->tp_base->tp_new(array_type, no_arguments, NULL);
}

static bool fill(Vector *vector, const Py_ssize_t *values, Py_ssize_t count) {
    if (!count) return true;
    if (!(vector->begin = malloc(count * sizeof *values))) return false;
    memcpy(vector->begin, values, count * sizeof *values);
    vector->end = vector->limit = vector->begin + count;
    return true;
}

static PyObject *make_array(const Header *header, PyObject *dtype, PyObject *data, PyObject *base) {
    CupyArray *array = (CupyArray *)blank_array();
    if (!array) return NULL;
    if (!fill(&array->shape, header->shape, header->ndim) ||
        !fill(&array->strides, header->strides, header->ndim))
        return Py_DECREF(array), PyErr_NoMemory();
    array->size = header->size, array->has_short_offsets = header->has_short_offsets;
    array->is_c_contiguous = header->is_c_contiguous;
    array->is_f_contiguous = header->is_f_contiguous;
    Py_SETREF(array->dtype, (PyArray_Descr *)Py_NewRef(dtype));
    Py_SETREF(array->data, (CupyPointer *)Py_NewRef(data));
    Py_SETREF(array->base, Py_NewRef(base));
    return (PyObject *)array;
}

// Returns NULL for anything but an exact `cupy.ndarray` that has elements.
static const CupyArray *as_cupy_array(PyObject *value) {
    const CupyArray *array = (CupyArray *)value;
    bool is_plain = Py_TYPE(value) == array_type && array->size > 0 &&
                    length_of(&array->shape) <= MOST_AXES && Py_TYPE(array->data) == pointer_type;
    return is_plain && array->data->address ? array : NULL;
}

PyObject *header_of(PyObject *module, PyObject *value) {
    const CupyArray *array = as_cupy_array(value);
    if (!array) Py_RETURN_NONE;
    Header header = {.size = array->size,
                     .ndim = length_of(&array->shape),
                     .is_c_contiguous = array->is_c_contiguous,
                     .is_f_contiguous = array->is_f_contiguous,
                     .has_short_offsets = array->has_short_offsets};
    for (Py_ssize_t axis = 0; axis < header.ndim; axis++) {
        header.shape[axis] = array->shape.begin[axis];
        header.strides[axis] = array->strides.begin[axis];
    }
    return PyBytes_FromStringAndSize((char *)&header, sizeof header);
}

PyObject *array_from(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 3 || !PyBytes_Check(args[0]) || PyBytes_GET_SIZE(args[0]) != sizeof(Header) ||
        !PyObject_TypeCheck(args[2], pointer_type))
        return PyErr_Format(PyExc_TypeError, "expected a header, a dtype and a MemoryPointer");
    return make_array((Header *)PyBytes_AS_STRING(args[0]), args[1], args[2], Py_None);
}

static bool read_small_integer(PyObject *value, Py_ssize_t *number) {
    int overflows = 0;
    if (PyLong_CheckExact(value)) *number = PyLong_AsLongLongAndOverflow(value, &overflows);
    else if (Py_TYPE(value) == numpy_integer) *number = PyArrayScalar_VAL(value, Int64);
    else return false;
    return !overflows && -INT_MAX < *number && *number < INT_MAX;
}

static bool read_bound(PyObject *value, Py_ssize_t otherwise, Py_ssize_t *number) {
    *number = otherwise;
    return value == Py_None || read_small_integer(value, number);
}

static bool add_axis(Header *header, Py_ssize_t extent, Py_ssize_t stride) {
    if (header->ndim == MOST_AXES || !extent) return false;
    header->shape[header->ndim] = extent, header->strides[header->ndim++] = stride;
    header->size *= extent;
    return true;
}

static bool is_contiguous(const Header *header, Py_ssize_t step, bool in_c_order) {
    for (Py_ssize_t place = 0; place < header->ndim; place++) {
        Py_ssize_t axis = in_c_order ? header->ndim - 1 - place : place;
        if (header->shape[axis] != 1 && header->strides[axis] != step) return false;
        step *= header->shape[axis];
    }
    return true;
}

static bool is_plain_dtype(const PyArray_Descr *dtype) {
    bool is_number = dtype->type_num <= NPY_CDOUBLE || dtype->type_num == NPY_HALF;
    return is_number && dtype->type_num != NPY_LONGDOUBLE && !dtype->metadata &&
           PyArray_ISNBO(dtype->byteorder);
}

// Returns false for a shape that is left to CuPy: a bad one, a huge one, or one with no elements.
static bool read_shape(PyObject *shape, Header *header) {
    bool is_tuple = PyTuple_CheckExact(shape);
    header->size = 1, header->ndim = 0;
    for (Py_ssize_t i = 0, extent; i < (is_tuple ? PyTuple_GET_SIZE(shape) : 1); i++)
        if (!read_small_integer(is_tuple ? PyTuple_GET_ITEM(shape, i) : shape, &extent) ||
            extent < 0 || !add_axis(header, extent, 0) || header->size > MOST_ELEMENTS)
            return false;
    return true;
}

static PyObject *new_dense_array(Header *header, PyObject *dtype, bool in_c_order) {
    Py_ssize_t itemsize = PyDataType_ELSIZE((PyArray_Descr *)dtype), step = itemsize;
    for (Py_ssize_t place = 0; place < header->ndim; place++) {
        Py_ssize_t axis = in_c_order ? header->ndim - 1 - place : place;
        header->strides[axis] = step, step *= header->shape[axis];
    }
    header->is_c_contiguous = is_contiguous(header, itemsize, true);
    header->is_f_contiguous = is_contiguous(header, itemsize, false);
    header->has_short_offsets = true;
    PyObject *data = PyObject_CallFunction(allocate, "n", step);
    PyObject *array = data ? make_array(header, dtype, data, Py_None) : NULL;
    Py_XDECREF(data);
    return array;
}

static bool is_text(PyObject *value, const char *text) {
    return PyUnicode_CheckExact(value) && !PyUnicode_CompareWithASCIIString(value, text);
}

PyObject *new_cupy_array(PyObject *module, PyObject *const *args, Py_ssize_t count,
                         PyObject *names) {
    bool is_plain = 0 < count && count <= 3 && args[0] == (PyObject *)array_type;
    bool in_c_order = true, is_blank = false;
    PyObject *dtype = count == 3 ? args[2] : NULL, *array = NULL;
    for (Py_ssize_t i = 0; is_plain && names && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i), *value = args[count + i];
        if (is_text(name, "_obj")) continue;  // only a subclass uses it
        if (is_text(name, "_no_init")) is_plain = is_blank = value == Py_True;
        else if (is_text(name, "dtype") && !dtype) dtype = value;
        else if (!is_text(name, "order")) is_plain = false;
        else is_plain = (in_c_order = is_text(value, "C")) || is_text(value, "F");
    }
    if (is_plain && is_blank) return blank_array();
    Header header;
    if (is_plain && dtype && count > 1 && read_shape(args[1], &header)) {
        bool is_name = PyType_Check(dtype) || PyUnicode_CheckExact(dtype);
        dtype = is_name ? PyObject_CallOneArg((PyObject *)numpy_dtype, dtype) : Py_NewRef(dtype);
        if (!dtype) return NULL;
        is_plain = PyObject_TypeCheck(dtype, numpy_dtype) && is_plain_dtype((PyArray_Descr *)dtype);
        if (is_plain) array = new_dense_array(&header, dtype, in_c_order);
        Py_DECREF(dtype);
        if (is_plain) return array;
    }
    return PyObject_Vectorcall(own_new, args, count, names);
}

// Applies a basic index. Returns false for a key that is left to CuPy: one with arrays, a bad one,
// or one that selects nothing.
static bool select_part(const CupyArray *array, PyObject *const *items, Py_ssize_t count,
                        Header *header, Py_ssize_t *offset) {
    const Py_ssize_t *shape = array->shape.begin, *strides = array->strides.begin;
    Py_ssize_t ndim = length_of(&array->shape), spare = ndim, ellipses = 0, axis = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        ellipses += items[i] == Py_Ellipsis;
        spare -= items[i] != Py_Ellipsis && items[i] != Py_None;
    }
    if (spare < 0 || ellipses > 1) return false;
    for (Py_ssize_t i = 0; i < count + !ellipses; i++) {
        PyObject *item = i < count ? items[i] : Py_Ellipsis;
        Py_ssize_t start, stop, step;
        if (item == Py_None) {
            if (!add_axis(header, 1, 0)) return false;
        } else if (item == Py_Ellipsis) {
            for (Py_ssize_t end = axis + spare; axis < end; axis++)
                if (!add_axis(header, shape[axis], strides[axis])) return false;
        } else if (PySlice_Check(item)) {
            const PySliceObject *slice = (PySliceObject *)item;
            if (!read_bound(slice->step, 1, &step) || !step ||
                !read_bound(slice->start, step < 0 ? PY_SSIZE_T_MAX : 0, &start) ||
                !read_bound(slice->stop, step < 0 ? PY_SSIZE_T_MIN : PY_SSIZE_T_MAX, &stop))
                return false;
            Py_ssize_t extent = PySlice_AdjustIndices(shape[axis], &start, &stop, step);
            if (!add_axis(header, extent, strides[axis] * step)) return false;
            *offset += start * strides[axis++];
        } else {
            if (!read_small_integer(item, &start) || start < -shape[axis] || start >= shape[axis])
                return false;
            *offset += (start < 0 ? start + shape[axis] : start) * strides[axis], axis++;
        }
    }
    return true;
}

PyObject *part_of(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 2) return PyErr_Format(PyExc_TypeError, "expected an array and a key");
    const CupyArray *array = as_cupy_array(args[0]);
    bool is_tuple = PyTuple_CheckExact(args[1]);
    Header header;
    header.size = 1, header.ndim = 0;
    Py_ssize_t offset = 0;
    if (!array || !select_part(array, is_tuple ? &PyTuple_GET_ITEM(args[1], 0) : args + 1,
                               is_tuple ? PyTuple_GET_SIZE(args[1]) : 1, &header, &offset))
        Py_RETURN_NONE;
    header.is_c_contiguous = is_contiguous(&header, PyDataType_ELSIZE(array->dtype), true);
    header.is_f_contiguous = is_contiguous(&header, PyDataType_ELSIZE(array->dtype), false);
    header.has_short_offsets = array->has_short_offsets;
    CupyPointer *data = (CupyPointer *)pointer_type->tp_new(pointer_type, no_arguments, NULL);
    if (!data) return NULL;
    data->address = array->data->address + offset, data->device = array->data->device;
    Py_SETREF(data->memory, Py_NewRef(array->data->memory));
    PyObject *base = array->base == Py_None ? args[0] : array->base;
    PyObject *part = make_array(&header, (PyObject *)array->dtype, (PyObject *)data, base);
    Py_DECREF(data);
    return part;
}

// The signature of a call.

typedef struct {
    intptr_t words[MOST_WORDS];
    int length, arrays;
    struct {
        intptr_t address, low, high;
    } spans[MOST_ARRAYS];
} Signature;

static void put(Signature *signature, intptr_t word) {
    signature->words[signature->length++] = word;
}

static bool describe_array(Signature *signature, const CupyArray *array, bool is_written) {
    intptr_t address = array->data->address, itemsize = PyDataType_ELSIZE(array->dtype);
    intptr_t low = address, high = address + itemsize, ndim = length_of(&array->shape);
    int type = array->dtype->type_num;
    if (!is_plain_dtype(array->dtype)) return false;
    if (address & (itemsize - 1) || signature->arrays == MOST_ARRAYS) return false;
    put(signature, type << 24 | ndim << 16 | array->data->device);
    for (Py_ssize_t axis = 0; axis < ndim; axis++) {
        intptr_t extent = array->shape.begin[axis], stride = array->strides.begin[axis];
        put(signature, extent), put(signature, stride);
        *(stride < 0 ? &low : &high) += (extent - 1) * stride;
    }
    for (int other = 0; other < signature->arrays; other++) {
        intptr_t distance = address - signature->spans[other].address;
        bool meets = low < signature->spans[other].high && signature->spans[other].low < high;
        put(signature, !distance || (is_written && meets) ? distance : INTPTR_MIN);
    }
    signature->spans[signature->arrays].address = address;
    signature->spans[signature->arrays].low = low, signature->spans[signature->arrays].high = high;
    signature->arrays++;
    return true;
}

static bool describe(Signature *signature, PyObject *value, long traits, bool is_written) {
    if (signature->length + 2 * MOST_AXES + MOST_ARRAYS + 8 > MOST_WORDS) return false;
    put(signature, (intptr_t)Py_TYPE(value));
    if (Py_TYPE(value) == array_type) {
        const CupyArray *array = as_cupy_array(value);
        return array && describe_array(signature, array, is_written);
    }
    if (value == Py_None || value == Py_Ellipsis) return true;
    if (PySlice_Check(value)) {
        const PySliceObject *slice = (PySliceObject *)value;
        PyObject *bounds[] = {slice->start, slice->stop, slice->step};
        for (Py_ssize_t i = 0, bound; i < 3; i++) {
            if (!read_bound(bounds[i], PY_SSIZE_T_MAX, &bound)) return false;
            put(signature, bound);
        }
        return true;
    }
    if (traits & NUMBERS_VARY) {
        bool is_numpys = !(Py_TYPE(value)->tp_flags & Py_TPFLAGS_HEAPTYPE) &&
                         PyObject_TypeCheck(value, numpy_scalar);
        return PyFloat_CheckExact(value) || PyLong_CheckExact(value) || PyBool_Check(value) ||
               PyComplex_CheckExact(value) || is_numpys;
    }
    if (PyUnicode_CheckExact(value)) return put(signature, PyObject_Hash(value)), true;
    if (PyType_CheckExact(value)) {  // a class that can be freed may leave its address to another
        put(signature, (intptr_t)value);
        return !PyType_HasFeature((PyTypeObject *)value, Py_TPFLAGS_HEAPTYPE);
    }
    if (PyObject_TypeCheck(value, numpy_dtype)) return is_plain_dtype((PyArray_Descr *)value);
    Py_ssize_t number = value == Py_True;
    if (PyTuple_CheckExact(value) || PyList_CheckExact(value)) {  // of axes
        put(signature, PySequence_Fast_GET_SIZE(value));
        for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(value); i++) {
            PyObject *item = PySequence_Fast_GET_ITEM(value, i);
            if (Py_TYPE(item) == array_type || !describe(signature, item, 0, false)) return false;
        }
        return true;
    }
    if (!PyBool_Check(value) && !read_small_integer(value, &number)) return false;
    return put(signature, number), true;
}

PyObject *signature_of(PyObject *module, PyObject *const *args, Py_ssize_t count) {
    if (count != 3 || !PyLong_Check(args[0]) || !PyTuple_Check(args[1]) || !PyDict_Check(args[2]))
        return PyErr_Format(PyExc_TypeError, "expected a tag, a tuple and a dict");
    long tag = PyLong_AsLong(args[0]);
    Signature signature;
    signature.length = signature.arrays = 0;
    Py_ssize_t operands = PyTuple_GET_SIZE(args[1]), cursor = 0;
    put(&signature, tag), put(&signature, operands);
    for (Py_ssize_t i = 0; i < operands; i++) {
        bool is_written = tag & WRITES_LAST && i == operands - 1;
        if (!describe(&signature, PyTuple_GET_ITEM(args[1], i), tag, is_written)) Py_RETURN_NONE;
    }
    for (PyObject *name, *value; PyDict_Next(args[2], &cursor, &name, &value);) {
        if (!PyUnicode_CheckExact(name) || Py_TYPE(value) == array_type) Py_RETURN_NONE;
        put(&signature, PyObject_Hash(name));
        if (!describe(&signature, value, 0, false)) Py_RETURN_NONE;
    }
    return PyBytes_FromStringAndSize((char *)signature.words, signature.length * sizeof(intptr_t));
}
