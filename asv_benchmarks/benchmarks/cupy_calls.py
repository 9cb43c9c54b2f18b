"""CuPy's own calls on about 1024 elements, in a loop of an unmodified program."""

import importlib
import re
from typing import Any

import numpy as np

from ._case import Suite
from ._command import Loop, LoopCase
from ._inputs import Random
from ._libraries import CUPY, cupy
from ._meters import Timer, synchronized_seconds
from ._targets import Either, Overhead, Ratio

# `a` and `b` are vectors, `z` is complex, `m` is a matrix, `i` has indices and `k` is a mask.
CALLS = """
    cp.ascontiguousarray(a); cp.asarray(a); cp.asarray(on_host); cp.array(2.0); a.get()
    a.copy(); m.T.ravel(); m.reshape(-1); a.astype("d"); cp.copyto(c, a); c.fill(1)
    cp.zeros(9); cp.ones(9); cp.arange(9); cp.linspace(0, 1, 9); cp.eye(9); cp.triu(m)
    cp.concatenate([a, b]); cp.stack([a, b]); cp.roll(m, 1, 0); cp.pad(m, 1); cp.tile(a, 2)
    a + b; a * b + a; two * a; a ** 1.5; z * z; i % 3; i >> 1; cp.where(k, a, b); a.clip(0, 1)
    cp.abs(z); cp.exp(z); cp.angle(z); cp.sign(a); cp.round(a); cp.sinc(a); cp.nan_to_num(a)
    cp.add(a, b, dtype="d"); cp.hypot(a, b, out=c); cp.fmod(a, b, out=c); cp.diff(m)
    a[i]; a[k]; m[3, i[:9] % 32]; cp.take(a, i); cp.interp(a, cp.sort(b), b); cp.argsort(a)
    m.sum(0); cp.sum(a, dtype="d"); m.mean(); cp.std(a); a.argmax(); cp.cumsum(a); cp.trace(m)
    cp.count_nonzero(k); cp.isnan(a).any(); cp.allclose(a, b); cp.linalg.norm(a)
    cp.linalg.norm(m, axis=0); cp.vdot(z, z); m @ m; m @ m[0]; cp.outer(a, b)
    cp.einsum("ij,jk", m, m); cp.tensordot(m, m, 1); cp.linalg.solve(m, m)
    cp.fft.fft(z); cp.fft.fftn(m); cp.fft.fftshift(m); ndimage.gaussian_filter(m, 1); sparse @ a
"""


def inputs(r: Random) -> list[Any]:
    return [*r.pair(1024, "float32"), r.floats((32, 32), "float32"), r.integers(0, 1024, 1024)]


def names(contestant: str, a: Any, b: Any, m: Any, i: Any) -> dict[str, Any]:
    ndimage, sparse = (importlib.import_module(f"cupyx.scipy.{x}") for x in ("ndimage", "sparse"))
    return {
        **{"cp": cupy(), "ndimage": ndimage, "sparse": sparse.diags(b, format="csr")},
        **{"a": a, "b": b, "c": b.copy(), "m": m, "i": i, "z": a + 1j * b, "k": a > b},
        **{"on_host": a.get(), "two": np.float32(2)},
    }


def are_close(xp: Any, ours: Any, theirs: Any) -> bool:
    return ours.dtype == theirs.dtype and bool(xp.allclose(ours, theirs))


class UnderTheCommand(Suite):
    meter = Timer(synchronized_seconds, calls=512, seconds=0.1, rounds=3)
    cases = tuple(
        LoopCase(
            f"{call}, under the command",
            inputs,
            Loop(call, names),
            [Either(Ratio(1.5, CUPY), Overhead(2, CUPY))],
            faulty=None,
            agree=are_close,
        )
        for call in re.split(r"\s*[;\n]\s*", CALLS.strip())
    )
