"""What the hooks do on the structs of CuPy's arrays, for the emulator's."""

import numpy as np

from safearray._runner.device.cupy_api import Structs
from safearray._runner.device.repeats import NUMBERS_VARY, WRITES_LAST
from tests.emulator.functions import ndarray


def _is_plain(value):
    return type(value) is ndarray and value.size > 0


def _described(value, numbers_vary):
    if _is_plain(value):
        return value.dtype, value.shape, value.strides, value.data.device_id
    if value is None or value is ... or type(value) is slice:
        return repr(value)
    if numbers_vary:
        is_number = type(value) in (bool, int, float, complex) or isinstance(value, np.generic)
        return type(value) if is_number else None
    is_option = type(value) in (bool, int, str, type) or isinstance(value, np.dtype)
    is_axes = type(value) is tuple and all(type(axis) is int for axis in value)
    return (type(value), value) if is_option or is_axes else None


def signature_of(tag, args, options):
    parts = [_described(value, tag & NUMBERS_VARY) for value in args]
    parts += [None if _is_plain(value) else _described(value, False) for value in options.values()]
    arrays = [value for value in args if _is_plain(value)]
    if None in parts or any(x.data.ptr % x.itemsize for x in arrays):
        return None
    for position, x in enumerate(arrays):
        is_written = tag & WRITES_LAST and x is args[-1]
        for earlier in arrays[:position]:
            distance = x.data.ptr - earlier.data.ptr
            meets = is_written and np.may_share_memory(x._host, earlier._host)
            parts.append(distance if meets or not distance else None)
    return tag, *options, *parts


def part_of(array, key):
    items = key if type(key) is tuple else (key,)
    if not _is_plain(array) or not all(
        x is None or x is ... or type(x) in (int, slice) for x in items
    ):
        return None
    try:
        part = _get_item(array, key)
    except IndexError:
        return None
    return part if part.size else None


def header_of(array):
    return array.shape, array.strides


def array_from(header, dtype, data):
    return ndarray(header[0], dtype, data, header[1])


_get_item = ndarray.__getitem__
STRUCTS = Structs(signature_of, header_of, array_from, part_of, ndarray.__new__)
