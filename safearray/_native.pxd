# `_native.py`, for Cython.

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.contextvars cimport get_value_no_default
from cpython.object cimport PyObject_GenericSetAttr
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
        NPY_ARRAY_C_CONTIGUOUS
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
