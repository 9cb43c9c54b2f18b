"""Healthy runs of the examples on the GPU, end to end: the same code, checked and unchecked."""

import runpy
from pathlib import Path
from typing import Any

from ._case import Case, Suite
from ._inputs import Random
from ._libraries import CUPY, TORCH
from ._meters import Timer, synchronized_seconds
from ._targets import Ratio

# By path, because asv does not put the repository on sys.path.
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
KMEANS = runpy.run_path(str(EXAMPLES / "kmeans.py"))
HEAT = runpy.run_path(str(EXAMPLES / "heat.py"))

POINTS, FEATURES, CLUSTERS = 1 << 22, 32, 64
PLATE = (8192, 8192)


def blobs(random: Random) -> tuple[Any, Any]:
    """Points, and a starting centre inside each blob so that no cluster goes empty."""
    means = 10 * random.floats((CLUSTERS, FEATURES))
    points = means[random.integers(0, CLUSTERS, POINTS)] + random.floats((POINTS, FEATURES))
    return points, means + random.floats((CLUSTERS, FEATURES))


class Programs(Suite):
    meter = Timer(synchronized_seconds)
    cases = (
        Case(
            "k-means, 2^22 x 32 float32, 64 clusters, 5 iterations",
            blobs,
            lambda xp, points, centres: KMEANS["kmeans"](points, centres, 5),
            [Ratio(1, CUPY)],
            spellings={TORCH: None},
            rtol=1e-3,  # 2^16 points are added to each centre, in any order
        ),
        Case(
            "heat equation, 8192 x 8192 float32, 10 steps",
            lambda r: [r.floats(PLATE)],
            lambda xp, plate: HEAT["diffuse"](plate, 0.45 * HEAT["ROD_LIMIT"], 10),
            [Ratio(1, CUPY)],
            spellings={TORCH: None},
            rtol=1e-5,
        ),
    )
