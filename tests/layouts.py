"""Hypothesis strategies for strided views that can be taken alike on the host and on a device."""

from dataclasses import dataclass

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

import safearray as sa
from tests.samples import sprinkled


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
    )


@dataclass(frozen=True)
class View:
    """A slice and then a transpose of a C-ordered base of random values."""

    dtype: str
    base_shape: tuple
    slices: tuple
    axes: tuple
    seed: int

    def base(self):
        return sprinkled(np.random.default_rng(self.seed), self.base_shape, self.dtype)

    def of(self, base):
        return base[self.slices].transpose(self.axes) if self.axes else base

    def on_host(self):
        return self.of(self.base())

    def on(self, device):
        return self.of(sa.asarray(self.base(), device=device))


@st.composite
def views(draw, shape, dtype):
    """A view of `shape`: in any axis order, stepped, reversed or off the base's alignment."""
    order = draw(st.permutations(range(len(shape))))
    base_shape, slices = [], []
    for axis in order:
        step, margin = draw(st.sampled_from([1, 1, 1, 2, -1, -3])), draw(st.sampled_from([0, 1, 3]))
        base_shape.append(shape[axis] * abs(step) + margin)
        slices.append(slice(margin if step > 0 else -1 - margin, None, step))
    axes = tuple(order.index(axis) for axis in range(len(shape)))
    return View(dtype, tuple(base_shape), tuple(slices), axes, draw(st.integers(0, 1000)))


@st.composite
def broadcastable(draw, shape):
    """A shape that broadcasts to `shape`."""
    kept = shape[draw(st.integers(0, len(shape))) :] if draw(st.booleans()) else shape
    return tuple(draw(st.sampled_from([n, n, 1])) for n in kept)


small_shapes = st.lists(st.sampled_from([3, 1, 2, 4, 5, 8, 0]), max_size=4).map(tuple)
# Odd sizes, and sizes either side of the kernels' vectors and tiles.
tiled_shapes = st.sampled_from(
    [
        (17,),
        (2047,),
        (2048,),
        (2049,),
        (4133,),
        (41, 71),
        (64, 96),
        (2, 43, 70),
        (700, 3),
        (2, 2051),
    ]
)
shapes = st.one_of(small_shapes, tiled_shapes)


@st.composite
def index_arrays(draw, shape):
    """Index arrays for some leading axes of `shape`, which may stray a little out of bounds."""
    index_shape = tuple(draw(st.lists(st.sampled_from([5, 1, 2, 9, 0]), min_size=1, max_size=2)))
    rng, stray = np.random.default_rng(draw(st.integers(0, 1000))), draw(st.integers(0, 1))
    lengths = shape[: draw(st.integers(1, len(shape)))]
    index_shapes = [index_shape] + [draw(broadcastable(index_shape)) or (1,) for _ in lengths[1:]]
    return tuple(
        rng.integers(-n - stray, n + stray, size)
        for n, size in zip(lengths, index_shapes, strict=True)
    )
