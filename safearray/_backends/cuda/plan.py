"""What the planners of all loops produce, and the pieces they share. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from safearray._backends.cuda.codegen import Binding, Kernel
from safearray._backends.cuda.geometry import Layout, Space, Strides
from safearray._ir.dtypes import DType, Shape
from safearray._ir.program import Program
from safearray._status.origin import Check

# A device array's layout, or the dtype of a host scalar that is passed by value.
Source = Layout | DType

VECTOR_BYTES = 16
_MOST_UNROLLED_STEPS = 512


class Launch(NamedTuple):
    kernel: Kernel
    blocks: int
    threads: int
    by_value: tuple[bool | None, ...]  # for each entry of the kernel's data; None if it is unused
    geometry: bytes  # the arguments that follow the data


class Allocation(NamedTuple):
    """A result to allocate: a C-order array of `shape`, then transposed by `axes` if given."""

    dtype: DType
    shape: Shape
    axes: tuple[int, ...] | None


class Plan(NamedTuple):
    launches: tuple[Launch, ...]
    checks: tuple[Check, ...]
    results: tuple[Allocation, ...] = ()


def allocation(dtype: DType, shape: Shape, order: Sequence[int]) -> Allocation:
    """An array of `shape` that is contiguous when its axes are taken in `order`."""
    long_axes = [axis for axis in order if shape[axis] != 1]
    if long_axes == sorted(long_axes):
        return Allocation(dtype, shape, None)
    inverse = tuple(list(order).index(axis) for axis in range(len(shape)))
    return Allocation(dtype, tuple(shape[axis] for axis in order), inverse)


def strides_of(source: Source, shape: Shape) -> Strides:
    return source.stretched(shape) if isinstance(source, Layout) else (0,) * len(shape)


def by_value(sources: Sequence[Source]) -> tuple[bool, ...]:
    return tuple(not isinstance(source, Layout) for source in sources)


def bind(space: Space, sources: Sequence[Source], fields: Sequence[str]) -> tuple[Binding, ...]:
    return tuple(
        Binding(i, field, space.access(i, s.dtype.itemsize) if isinstance(s, Layout) else "VALUE")
        for i, (s, field) in enumerate(zip(sources, fields, strict=True))
    )


def vector_width(sources: Sequence[Source]) -> int:
    """The elements in a pack: as many as make the widest array's pack one vector access."""
    return VECTOR_BYTES // max(
        (s.dtype.itemsize for s in sources if isinstance(s, Layout)), default=8
    )


def fit_to_program(program: Program, packs: int, width: int) -> tuple[int, int]:
    """Fewer elements a thread for a long program, each of which is another copy to compile."""
    elements = max(1, _MOST_UNROLLED_STEPS // max(1, len(program.steps)))
    while packs * width > elements:
        packs, width = (packs // 2, width) if packs > 1 else (1, width // 2)
    return packs, width


def walk_constants(
    space: Space, threads: int, packs: int, width: int
) -> tuple[tuple[str, int], ...]:
    """The constants that `operands.cuh` asks of every kernel."""
    return (
        ("THREADS", threads),
        ("PACKS", packs),
        ("WIDTH", width),
        ("NDIM", len(space.shape)),
        ("OPERANDS", len(space.strides)),
    )
