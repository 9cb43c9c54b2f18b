"""The plain NumPy examples: each bug is traced to its line, and each healthy run is clean."""

import linecache

import numpy as np

import safearray as sa
from examples import heat, kmeans


def source_line(fault):
    return linecache.getline(fault.filename, fault.lineno).strip()


def values(x):
    return x.to_device("cpu").unwrap()


def test_kmeans_report_names_the_empty_cluster(device, capsys):
    points = kmeans.three_blobs()
    start = kmeans.centres_in_bounding_box(points, 3)
    nearest = np.linalg.norm(points[:, None] - start, axis=2).argmin(axis=1)
    (empty,) = set(range(3)) - set(nearest)

    errors = kmeans.main(device).errors

    (fault,) = errors
    assert (fault.kind, fault.op) == (sa.Kind.INVALID, "divide")
    assert (fault.count, fault.index) == (2, (empty, 0))
    assert source_line(fault) == "centres = sums / counts[:, None]"
    assert str(errors) in capsys.readouterr().out


def test_kmeans_from_one_point_per_blob_is_clean(device):
    points = kmeans.three_blobs()
    start = points[::200]

    centres = kmeans.kmeans(sa.asarray(points, device=device), sa.asarray(start, device=device), 3)

    assert not centres.errors
    np.testing.assert_allclose(values(centres), points.reshape(3, 200, 2).mean(axis=1))


def test_heat_report_starts_with_the_overflow(device, capsys):
    errors = heat.main(device).errors

    assert (errors.first.kind, errors.first.op) == (sa.Kind.OVERFLOW, "divide")
    assert source_line(errors.first).startswith("laplacian =")
    assert errors.kinds == sa.Kind.OVERFLOW | sa.Kind.INVALID
    assert str(errors) in capsys.readouterr().out


def test_heat_with_a_stable_step_is_clean(device):
    initial, dt = heat.plate_with_hot_spot(), 0.45 * heat.ROD_LIMIT

    plate = heat.diffuse(sa.asarray(initial, device=device), dt, 150)

    assert not plate.errors
    assert 20 < values(plate).max() < 30
    np.testing.assert_allclose(values(plate), heat.diffuse(initial, dt, 150), rtol=1e-6)
