"""NumPy's random numbers as SafeArrays. They are drawn on the host, so a seed gives NumPy's values.

Arrays go to `device=`, or where the arguments are, or to the default device.
"""

from collections.abc import Callable as _Callable
from typing import Any as _Any

import numpy.random as _random

from safearray._array import SafeArray as _SafeArray
from safearray._dispatch import hosted as _hosted

# fmt: off
__all__ = [
    "Generator", "RandomState", "beta", "binomial", "choice", "default_rng", "dirichlet",
    "exponential", "gamma", "lognormal", "multinomial", "multivariate_normal", "normal",
    "permutation", "poisson", "rand", "randint", "randn", "random", "random_sample", "seed",
    "shuffle", "standard_normal", "uniform",
]
# fmt: on


class _Source:
    """Has the methods of one of NumPy's generators."""

    def __init__(self, source: _Any) -> None:
        self._source = source

    def __getattr__(self, name: str) -> _Any:
        if name.startswith("_"):
            raise AttributeError(name)
        attribute = getattr(self._source, name)
        if not callable(attribute) or name in ("get_state", "set_state"):
            return attribute
        return lambda *args, **kwargs: _draw(attribute, *args, **kwargs)

    def shuffle(self, x: _Any, *args: _Any, **kwargs: _Any) -> None:
        if isinstance(x, _SafeArray):
            x[...] = self.permutation(x, *args, **kwargs)
        else:
            self._source.shuffle(x, *args, **kwargs)

    def permutation(self, x: _Any, axis: int = 0, *, device: _Any = None) -> _Any:
        if isinstance(x, _SafeArray) and x.ndim:  # only the order is drawn on the host
            order = _draw(self._source.permutation, x.shape[axis], device=x.device)
            return x.take(order, axis).to_device(device or x.device)
        options = {"axis": axis} if axis else {}  # which RandomState does not take
        return _draw(self._source.permutation, x, **options, device=device)


def _draw(method: _Callable[..., _Any], /, *args: _Any, **kwargs: _Any) -> _Any:
    drawn = _hosted.call(method, *args, **kwargs)
    return drawn if kwargs.get("out") is None else kwargs["out"]


class Generator(_Source):
    """As `numpy.random.Generator`."""

    def __init__(self, bit_generator: _Any) -> None:
        super().__init__(_random.Generator(bit_generator))

    def spawn(self, n_children: int) -> list["Generator"]:
        return [Generator(each) for each in self.bit_generator.spawn(n_children)]


class RandomState(_Source):
    """As `numpy.random.RandomState`."""

    def __init__(self, seed: _Any = None) -> None:
        super().__init__(_random.RandomState(seed))


def default_rng(seed: _Any = None) -> Generator:
    """As `numpy.random.default_rng`."""
    if isinstance(seed, Generator):
        return seed
    return Generator(_random.default_rng(_hosted.on_host(seed)).bit_generator)


_global = _Source(_random)

beta = _global.beta
binomial = _global.binomial
choice = _global.choice
dirichlet = _global.dirichlet
exponential = _global.exponential
gamma = _global.gamma
lognormal = _global.lognormal
multinomial = _global.multinomial
multivariate_normal = _global.multivariate_normal
normal = _global.normal
permutation = _global.permutation
poisson = _global.poisson
rand = _global.rand
randint = _global.randint
randn = _global.randn
random = _global.random
random_sample = _global.random_sample
seed = _global.seed
shuffle = _global.shuffle
standard_normal = _global.standard_normal
uniform = _global.uniform
