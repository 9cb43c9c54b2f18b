"""Ordinary calls of every supported function. `_sweep_inputs` defines the names in them."""

import re
from dataclasses import dataclass
from typing import Any

from ._sweep_inputs import Scale


@dataclass(frozen=True)
class Row:
    """One call, which the sweep runs on each device at each size.

    Attributes
    ----------
    source
        The statement.
    scale
        How large its large inputs are.
    constant_on
        The devices on which its work is the same at every size.
    creates
        Whether NumPy would not dispatch it, so that a user calls safearray's own function.
    in_cupy
        False if CuPy has the function but not for these arguments.
    takes_nan
        False if NumPy raises for data with NaN.
    nan_faults
        Whether data with NaN makes it a fault.
    initialized
        False if its values cannot be compared.
    essence
        What to compare, where several results are right.
    rtol
        A wider tolerance for float32, which then applies to integer results too.
    """

    source: str
    scale: Scale = Scale.FULL
    constant_on: tuple[str, ...] = ()
    creates: bool = False
    in_cupy: bool = True
    takes_nan: bool = True
    nan_faults: bool = False
    initialized: bool = True
    essence: str = "result"
    rtol: float | None = None


def rows(sources: str, scale: Scale = Scale.FULL, **options: Any) -> list[Row]:
    """Semicolons and line ends separate the statements."""
    return [Row(source, scale, **options) for source in re.split(r"\s*[;\n]\s*", sources.strip())]


PRODUCT, MEDIUM, SPECTRAL, SLOW = Scale.PRODUCT, Scale.MEDIUM, Scale.SPECTRAL, Scale.SLOW
BOTH = ("cpu", "cuda")

# fmt: off
TABLE = (
    # Views and metadata
    *rows("""
        np.reshape(a, (side, side)); np.ravel(m); np.squeeze(m); np.expand_dims(a, 0)
        np.atleast_1d(a); np.atleast_2d(a); np.atleast_3d(m); np.transpose(m)
        np.moveaxis(cube, 0, -1); np.rollaxis(cube, 2); np.swapaxes(cube, 0, 1)
        np.matrix_transpose(m); np.linalg.matrix_transpose(m); np.flip(a); np.fliplr(m)
        np.flipud(m); np.rot90(m); np.diagonal(m); np.linalg.diagonal(m); np.diag(m); np.real(z)
        np.imag(z); np.broadcast_to(v, (side, side)); np.broadcast_arrays(m, v); np.ix_(few, few)
        np.lib.stride_tricks.sliding_window_view(a, 4); np.array_split(a, 3); np.split(a, 4)
        np.vsplit(m, 2); np.hsplit(m, 2); np.dsplit(cube, 2); np.unstack(xyz, axis=1)
        np.can_cast(a, np.float64); np.common_type(a, b); np.result_type(a, ints)
        np.iscomplexobj(a); np.isrealobj(a); np.ndim(m); np.shape(m); np.size(m)
        np.min_scalar_type(a); np.may_share_memory(a, b); np.shares_memory(a, b)
    """, constant_on=BOTH),
    *rows("np.einsum_path('ij,jk,k->i', m, m2, v)", constant_on=BOTH),
    *rows("np.asarray(a); np.asanyarray(a)", constant_on=BOTH, creates=True),
    *rows("np.empty_like(a)", constant_on=BOTH, initialized=False),
    *rows("np.empty(n, dtype)", constant_on=BOTH, initialized=False, creates=True),
    # Creation
    *rows("""
        np.zeros_like(a); np.ones_like(a); np.full_like(a, 2.5); np.copy(a); np.meshgrid(v, w)
        np.diag(v); np.diagflat(v); np.tril(m); np.triu(m); np.vander(a, 4)
        np.diag_indices_from(m); np.tril_indices_from(m); np.triu_indices_from(m)
        np.linspace(v, w, side); np.logspace(v, w, side); np.geomspace(v, w, side)
    """),
    *rows("""
        np.array(a); np.ascontiguousarray(m.T); np.asfortranarray(m)
        np.require(m, requirements='F'); np.zeros(n, dtype); np.ones(n, dtype)
        np.full(n, 2.5, dtype); np.eye(side, dtype=dtype); np.identity(side, dtype)
        np.tri(side, dtype=dtype); np.arange(n); np.linspace(0, 1, n)
    """, creates=True),
    *rows("np.fromfunction(lambda i, j: i + j, (side, side), dtype=dtype)", MEDIUM, creates=True),
    # Text and files
    *rows("np.frombuffer(raw, dtype)", MEDIUM, creates=True, constant_on=("cpu",)),
    *rows("np.fromfile(path, dtype)", MEDIUM, creates=True),
    *rows("""
        np.array(floats); np.fromiter(floats, dtype); np.fromstring(text, dtype, sep=' ')
        np.loadtxt(lines); np.genfromtxt(lines)
    """, SLOW, creates=True),
    *rows("np.save(BytesIO(), a); np.savez(BytesIO(), a)", MEDIUM),
    *rows("np.array2string(a); np.array_str(a); np.array_repr(a)", MEDIUM),
    *rows("np.savetxt(BytesIO(), m); np.savez_compressed(BytesIO(), a)", SLOW),
    # Joining, rearranging and casting
    *rows("""
        np.concatenate([a, b]); np.concatenate([m, m2], axis=1); np.stack([a, b])
        np.stack([a, b], axis=1); np.hstack([m, m2]); np.vstack([m, m2]); np.dstack([m, m2])
        np.column_stack([a, b]); np.append(a, b); np.block([[m, m2], [m2, m]]); np.ravel(m.T)
        np.pad(m, 2); np.pad(m, 2, mode='edge'); np.pad(m, 2, mode='reflect')
        np.pad(m, 2, mode='wrap'); np.pad(m, 2, mode='mean'); np.pad(m, 2, mode='linear_ramp')
        np.roll(a, 3); np.roll(m, 3, axis=1); np.fft.fftshift(m); np.fft.ifftshift(m)
        np.tile(a, 2); np.tile(v, (side, 1)); np.repeat(a, 2); np.repeat(m, 2, axis=0)
        np.resize(a, 2 * n); np.packbits(mask); np.unpackbits(octets); np.trim_zeros(a)
        np.delete(a, 3); np.delete(a, slice(3, None, 4)); np.delete(a, few); np.delete(m, 3, axis=1)
        np.insert(a, 3, 2.5); np.insert(a, slice(3, None, 100), 2.5); np.insert(a, few, 2.5)
        np.insert(m, 3, v, axis=1); np.real_if_close(z)
        np.astype(a, other_dtype); a.astype(other_dtype); ints.astype(dtype)
    """),
    # NumPy leaves the integer for a NaN undefined.
    *rows("a.astype(np.int32)", nan_faults=True, essence="np.where(np.isnan(a), 0, result)"),
    # Selecting and writing
    *rows("""
        np.take(a, index); np.take(m, picks[:, 0], axis=0); np.take_along_axis(m, columns, axis=1)
        np.compress(mask, a); np.extract(mask, a); np.choose(choices, pair)
        np.select([mask, ~mask], [a, b]); np.where(mask, a, b); np.where(mask); np.nonzero(mask)
        np.flatnonzero(mask); np.argwhere(mask); np.unravel_index(index, (side, side))
        np.ravel_multi_index((ints, ints2), (side, side)); np.piecewise(a, [mask], [1.0, 2.0])
        np.copyto(c, a); np.copyto(c, a, where=mask); np.putmask(c, mask, a); np.place(c, mask, v)
        np.put(c, index, 2.5); np.put_along_axis(grid, picks, 2.5, axis=1)
        np.fill_diagonal(grid, 2.5)
    """),
    *rows("np.piecewise(a, [mask], [np.sqrt, np.exp])", in_cupy=False),
    *rows("np.apply_along_axis(np.sum, 1, m)", SLOW),
    *rows("np.apply_over_axes(np.sum, cube, [0, 2])"),
    # Sorting, searching and sets
    *rows("""
        np.sort(a); np.sort(m, axis=1); np.searchsorted(knots, a); np.digitize(a, knots)
        np.unique(a); np.unique(ints); np.unique_counts(ints); np.isin(index, few)
    """),
    *rows("np.argsort(a)", essence="a[result]"),
    *rows("np.partition(a, n // 2)", essence="result[n // 2]"),
    *rows("np.argpartition(a, n // 2)", essence="a[result[n // 2]]"),
    *rows("np.unique_values(ints)", essence="np.sort(result)"),
    *rows("""
        np.sort_complex(z); np.lexsort(pair); np.unique_all(ints); np.unique_inverse(ints)
        np.isin(a, b); np.in1d(a, b); np.union1d(a, b); np.intersect1d(a, b); np.setdiff1d(a, b)
        np.setxor1d(a, b)
    """, MEDIUM),
    # Elementwise
    *rows("""
        np.clip(a, 0.8, 1.2); np.fix(a); np.around(a); np.nan_to_num(a)
        np.isclose(a, b); np.allclose(a, b); np.array_equal(a, b); np.array_equiv(a, b)
        np.isposinf(a); np.isneginf(a); np.iscomplex(z); np.isreal(z); np.angle(z); np.sinc(a)
        np.lib.scimath.sqrt(a); np.lib.scimath.log(a); np.lib.scimath.log2(a)
        np.lib.scimath.log10(a); np.lib.scimath.logn(3, a); np.lib.scimath.power(a, 1.5)
        np.lib.scimath.arccos(signed); np.lib.scimath.arcsin(signed); np.lib.scimath.arctanh(signed)
    """),
    *rows("np.round(a, 2)", rtol=0.01),  # CuPy does not always round a near tie as NumPy does
    *rows("np.i0(a); np.lib.scimath.sqrt(signed)", MEDIUM),
    # Reductions and scans
    *rows("""
        np.sum(a); np.sum(m, axis=0); np.sum(m, axis=1); np.nansum(a); np.mean(a)
        np.mean(m, axis=0); np.nanmean(a); np.nanmean(m, axis=0); np.var(a); np.var(m, axis=1)
        np.std(a); np.std(m, axis=0); np.nanvar(a); np.nanstd(a); np.min(a); np.max(a)
        np.max(m, axis=1); np.amin(a); np.amax(a); np.nanmin(a); np.nanmax(a); np.ptp(a)
        np.argmin(a); np.argmax(a); np.argmax(m, axis=1); np.nanargmin(a); np.nanargmax(a)
        np.any(mask); np.all(mask); np.count_nonzero(mask); np.count_nonzero(a)
        np.cumsum(a); np.cumsum(m, axis=0); np.nancumsum(a); np.cumulative_sum(a)
        np.average(a); np.average(a, weights=weights); np.trace(m); np.linalg.trace(m)
    """),
    # Each of millions of products is rounded, in an order that each library chooses.
    *rows("""
        np.prod(near_one); np.nanprod(near_one); np.cumprod(near_one); np.nancumprod(near_one)
        np.cumulative_prod(near_one)
    """, rtol=0.02),
    # Statistics
    *rows("""
        np.median(a); np.median(m, axis=1); np.quantile(a, 0.9); np.quantile(m, 0.9, axis=1)
        np.percentile(a, [25, 50, 75]); np.nanquantile(a, 0.9); np.nanpercentile(a, 90)
        np.bincount(ints); np.bincount(ints, weights=a); np.cov(tall, rowvar=False)
    """),
    *rows("np.nanmedian(m, axis=1); np.nanquantile(m, 0.9, axis=1)", MEDIUM),
    *rows("np.cov(m); np.corrcoef(m)", PRODUCT),
    # An edge that is rounded the other way moves a few values to the next bin.
    *rows("np.histogram(a, 100, (0.5, 1.5)); np.histogram(a, knots[::8])", rtol=0.01),
    *rows("np.histogram(a, 100); np.histogram_bin_edges(a, 100)", takes_nan=False, rtol=0.01),
    *rows("""
        np.histogram2d(a, b, 10, [(0.5, 1.5)] * 2); np.histogramdd(xyz, 4, [(0.5, 1.5)] * 3)
    """, MEDIUM, rtol=0.01),
    # Calculus, signals and polynomials
    *rows("""
        np.diff(a); np.diff(m, axis=0); np.diff(a, 2); np.ediff1d(a); np.gradient(a); np.gradient(m)
        np.gradient(m, 0.1, axis=0); np.trapezoid(a); np.trapezoid(a, table); np.unwrap(a)
        np.convolve(a, taps); np.convolve(a, taps, 'same'); np.correlate(a, taps)
        np.interp(a, knots, v); np.polyval(coefficients, a); np.polyadd(a, b); np.polysub(a, b)
        np.polymul(a, coefficients); np.polyder(a); np.polyint(a)
        np.polynomial.polynomial.polygrid2d(v, w, tiny)
    """),
    *rows("""
        np.polynomial.polynomial.polyval2d(a, b, tiny)
        np.polynomial.polynomial.polyvalnd((a, b), tiny)
    """, MEDIUM),
    # For so many float32 points the default cutoff drops a singular value, or nearly does.
    *rows("np.polyfit(table, a, 2, rcond=1e-6)", MEDIUM, rtol=0.01),
    *rows("np.poly(v / side); np.polydiv(v, divisor)", SLOW),
    *rows("np.roots(v)", SLOW, in_cupy=False, takes_nan=False, essence="np.sort(abs(result))"),
    # Fourier transforms
    *rows("""
        np.fft.fft(z); np.fft.fft(signed); np.fft.fft(zm, axis=0); np.fft.ifft(z); np.fft.fft2(zm)
        np.fft.fft2(image); np.fft.ifft2(zm); np.fft.fftn(zm); np.fft.ifftn(zm); np.fft.rfft(signed)
        np.fft.rfft2(image); np.fft.rfftn(image); np.fft.ihfft(signed); np.fft.irfft(half)
        np.fft.hfft(half); np.fft.irfft2(half2); np.fft.irfftn(half2)
    """),
    # Products
    *rows("""
        m @ v; v @ m; a @ b; tall @ taps; batch @ batch; np.dot(a, b); np.dot(m, v); np.vdot(a, b)
        np.inner(a, b); np.vecdot(m, m2); np.linalg.vecdot(m, m2); np.matvec(m, v); np.vecmat(v, m)
        np.outer(v, w); np.linalg.outer(v, w); np.cross(xyz, xyz2); np.linalg.cross(xyz, xyz2)
        np.tensordot(m, m2); np.linalg.tensordot(m, m2); np.linalg.multi_dot([m, m2, v])
        np.einsum('ij,j->i', m, v); np.einsum('ij,ij->', m, m2); np.einsum('ij,ij->i', m, m2)
        np.einsum('ii', m); np.einsum('bij,bjk->bik', batch, batch)
    """),
    *rows("""
        m @ m2; np.matmul(m, m2); np.linalg.matmul(m, m2); np.dot(m, m2); np.tensordot(m, m2, 1)
        np.einsum('ij,jk->ik', m, m2); np.einsum('ij,jk->ik', m, m2, optimize=True)
        np.linalg.matrix_power(regular, 3)
    """, PRODUCT),
    *rows("np.kron(m, tiny)", MEDIUM),
    # Linear algebra
    *rows("""
        np.linalg.norm(a); np.linalg.norm(m); np.linalg.norm(m, axis=1); np.linalg.norm(a, 1)
        np.linalg.norm(xyz, axis=1); np.linalg.matrix_norm(m); np.linalg.vector_norm(a)
    """),
    *rows("""
        np.linalg.solve(regular, v); np.linalg.solve(regular, m); np.linalg.inv(regular)
        np.linalg.tensorsolve(regular, v); np.linalg.tensorinv(regular, 1); np.linalg.det(regular)
        np.linalg.slogdet(regular); np.linalg.cholesky(spd)
    """, MEDIUM),
    # The signs and the order of the vectors are arbitrary, but their product is not.
    *rows("np.linalg.qr(m)", MEDIUM, essence="result[0] @ result[1], abs(result[1])"),
    *rows("np.linalg.svd(m)", SPECTRAL, takes_nan=False,
          essence="result[1], result[0] * result[1] @ result[2]"),
    *rows("np.linalg.eigh(spd)", SPECTRAL,
          essence="result[0], result[1] * result[0] @ result[1].T"),
    *rows("np.linalg.eig(m)", SLOW, takes_nan=False,
          essence="np.sort(abs(result[0])), np.sort(abs(result[1]))"),
    *rows("np.linalg.eigvals(m)", SLOW, takes_nan=False, essence="np.sort(abs(result))"),
    *rows("""
        np.linalg.svdvals(m); np.linalg.eigvalsh(spd); np.linalg.cond(regular)
        np.linalg.matrix_rank(regular); np.linalg.pinv(regular)
        np.linalg.lstsq(tall, tall[:, 0] ** 2, rcond=None)
    """, SPECTRAL, takes_nan=False),
)
# fmt: on
