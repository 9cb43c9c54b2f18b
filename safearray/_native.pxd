# `_native.py`, for Cython.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.contextvars cimport get_value_no_default
from cpython.object cimport PyObject_GenericSetAttr
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport getenv
from libc.string cimport memcpy, memmove

cdef extern from "Python.h":
    ctypedef struct PyFrameObject
    PyFrameObject* PyEval_GetFrame()
    object new_code_reference "(PyObject*)PyFrame_GetCode"(PyFrameObject*)
    int PyFrame_GetLasti(PyFrameObject*)

# Only inline accessors, so NumPy's table of functions need not be imported.
cdef extern from "numpy/ndarraytypes.h":
    ctypedef struct PyArrayObject
    enum:
        NPY_ARRAY_ALIGNED
        NPY_ARRAY_C_CONTIGUOUS
        NPY_ARRAY_F_CONTIGUOUS
        NPY_ARRAY_OWNDATA
        NPY_ARRAY_WRITEABLE
    void* PyArray_DATA(PyArrayObject*)
    void* PyArray_DESCR(PyArrayObject*)
    int PyArray_NDIM(PyArrayObject*)
    Py_ssize_t PyArray_DIM(PyArrayObject*, int)
    Py_ssize_t PyArray_STRIDE(PyArrayObject*, int)
    bint PyArray_CHKFLAGS(PyArrayObject*, int)

ctypedef Py_ssize_t Size
ctypedef long long* Words


cdef inline object new_instance(object cls):
    cdef type exact = <type>cls
    return exact.__new__(exact)


cdef inline set_field(object instance, object name, object value):
    PyObject_GenericSetAttr(instance, name, value)


cdef inline object value_of(object variable):
    return get_value_no_default(variable, None)


cdef inline Words words_at(Size address, Size count) noexcept:
    return <Words>address


cdef inline str environment_variable(bytes name):
    cdef const char* value = getenv(name)
    return "" if value == NULL else value.decode("utf-8", "surrogateescape")


cdef inline object ndarray_dtype(object array):
    return <object>PyArray_DESCR(<PyArrayObject*>array)


cdef inline Size ndarray_ndim(object array) noexcept:
    return PyArray_NDIM(<PyArrayObject*>array)


cdef inline Size ndarray_extent(object array, Size axis) noexcept:
    return PyArray_DIM(<PyArrayObject*>array, axis)


cdef inline Size ndarray_stride(object array, Size axis) noexcept:
    return PyArray_STRIDE(<PyArrayObject*>array, axis)


cdef inline bint ndarray_is_writeable(object array) noexcept:
    return PyArray_CHKFLAGS(<PyArrayObject*>array, NPY_ARRAY_WRITEABLE)


cdef inline bint ndarray_is_owner(object array) noexcept:
    return PyArray_CHKFLAGS(<PyArrayObject*>array, NPY_ARRAY_OWNDATA)


cdef inline bint ndarray_is_dense(object array) noexcept:
    return PyArray_CHKFLAGS(<PyArrayObject*>array, NPY_ARRAY_C_CONTIGUOUS)


cdef inline bint ndarray_is_contiguous(object array) noexcept:
    return PyArray_CHKFLAGS(<PyArrayObject*>array, NPY_ARRAY_ALIGNED) and (
        ndarray_is_dense(array) or PyArray_CHKFLAGS(<PyArrayObject*>array, NPY_ARRAY_F_CONTIGUOUS)
    )


# Adding 1 to an exponent of all ones carries into the sign bit.
cdef inline bint ndarray_is_finite(object array, Size count, Size size) noexcept:
    cdef const char* data = <const char*>PyArray_DATA(<PyArrayObject*>array)
    cdef uint64_t wide, carries = 0
    cdef uint32_t narrow
    cdef Size index
    if size == 8:
        for index in range(count):
            memcpy(&wide, data + 8 * index, 8)
            carries |= (wide & 0x7FF0000000000000ULL) + 0x0010000000000000ULL
        return not carries >> 63
    for index in range(count):
        memcpy(&narrow, data + 4 * index, 4)
        carries |= (narrow & 0x7F800000U) + 0x00800000U
    return not carries >> 31


cdef inline void ndarray_move(object target, object source, Size size) noexcept:
    memmove(PyArray_DATA(<PyArrayObject*>target), PyArray_DATA(<PyArrayObject*>source), size)


cdef inline copy_bytes(Words words, Size index, object source, Size most):
    cdef Py_buffer buffer
    PyObject_GetBuffer(source, &buffer, PyBUF_SIMPLE)
    memcpy(words + index, buffer.buf, min(buffer.len, most))
    PyBuffer_Release(&buffer)


cdef inline object running_frame():
    cdef PyFrameObject* frame = PyEval_GetFrame()
    return None if frame == NULL else <object>frame


cdef inline object frame_code(object frame):
    return new_code_reference(<PyFrameObject*>frame)


cdef inline Size frame_offset(object frame) noexcept:
    return PyFrame_GetLasti(<PyFrameObject*>frame)
