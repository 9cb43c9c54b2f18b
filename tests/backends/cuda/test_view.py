"""A GPU's views are worked out on the host, without CuPy, and must be those that NumPy gives."""

import random

import numpy as np
import pytest

import safearray as sa
from tests.assertions import host
from tests.backends.cuda.support import on_cuda

pytestmark = on_cuda
BOUNDS = [None] * 6 + [*range(-6, 7), 2**63 - 1, -(2**63), 2**70, -(2**70), np.int8(2)]


def random_index(rng, a):
    def item():
        kinds = [slice(*rng.choices(BOUNDS, k=3)), slice(None, None, rng.choice([1, -1, 2]))] * 3
        return rng.choice([*kinds, None, ..., rng.randint(-4, 4), np.int64(rng.randint(-2, 1))])

    key = tuple(item() for _ in range(rng.randint(0, a.ndim + 1)))
    key = key[0] if len(key) == 1 and rng.random() < 0.5 else key
    return f"[{key}]", lambda x: x[key]


def random_reshape(rng, a):
    shape, rest = [], a.size
    for _ in range(rng.randint(0, 3)):
        shape.append(rng.choice([n for n in range(1, 7) if rest % n == 0]))
        rest //= shape[-1]
    shape.insert(rng.randint(0, len(shape)), rng.choice([rest, rest, -1, -1, rest + 1]))
    order = rng.choice("CCCF")
    return f".reshape({shape}, {order})", lambda x: x.reshape(tuple(shape), order=order)


def random_transpose(rng, a):
    axes = [axis - rng.choice([0, a.ndim]) for axis in rng.sample(range(a.ndim), a.ndim)]
    axes = rng.choice([axes, axes, axes, None, [*axes, 0]])
    return f".transpose({axes})", lambda x: x.transpose(axes)


def steps(x):
    """The strides that matter."""
    return [stride for stride, n in zip(x.strides, x.shape, strict=True) if n > 1 and x.size]


@pytest.mark.parametrize("seed", range(4))
def test_chains_of_random_views(device, seed):
    rng = random.Random(seed)
    for _ in range(400):
        shape = [rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.randint(1, 4))]
        a = np.arange(np.prod(shape), dtype=rng.choice(["int16", "float64"])).reshape(shape)
        x, story = sa.asarray(a, device=device), str(shape)
        for _ in range(4):
            text, view = rng.choice([random_index] * 2 + [random_reshape, random_transpose])(rng, a)
            story += text
            try:
                expected = view(a)
            except (IndexError, ValueError) as error:
                with pytest.raises(type(error)):
                    view(x)
                continue
            got = view(x)
            assert got.shape == expected.shape, story
            assert host(got).tolist() == expected.tolist(), story
            if not np.shares_memory(expected, a):  # a copy, or empty
                break
            a, x = expected, got
            assert steps(x.unwrap()) == steps(a), story
            flags = x.flags.c_contiguous, x.flags.f_contiguous
            assert flags == (a.flags.c_contiguous, a.flags.f_contiguous), story


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[2**63 - 1],
        lambda x: x[2**64],
        lambda x: x[..., 0, ...],
        lambda x: x[::0],
        lambda x: x[1.0:],
        lambda x: x[(None,) * 63],
        lambda x: x.reshape(-1, -1),
        lambda x: x.reshape(0, -1),
        lambda x: x.reshape(2**32, 2**32, 6),
        lambda x: x.reshape(2**63 - 1, 2**63 - 1, 6),  # 6, modulo 2**64
        lambda x: x.reshape(6, *[1] * 64),
        lambda x: x.transpose(0, 0),
        lambda x: x.transpose(0, 2),
    ],
)
def test_what_numpy_refuses(device, view):
    with pytest.raises((IndexError, TypeError, ValueError)) as refusal:
        view(np.ones((2, 3)))
    with pytest.raises(refusal.type):
        view(sa.ones((2, 3), device=device))


@pytest.mark.parametrize("shape", [(2**32, 2**32), (2**61,), (2**31, 2**31, 4), (3, 2**62)])
def test_a_size_that_would_wrap_around_is_refused(device, shape):
    with pytest.raises((ValueError, MemoryError)):
        sa.empty(shape, device=device)
