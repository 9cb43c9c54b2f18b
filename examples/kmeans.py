"""k-means in plain NumPy, with a classic bug: a cluster goes empty.

The starting centres are drawn from the data's bounding box, and with an unlucky seed one of them is
nearest to no point. Its mean is 0 / 0. `argmin` then picks that NaN for every point, which empties
the other clusters and hides the cause. The report still names the first division and its cluster.
"""

import numpy as np

import safearray as sa

UNLUCKY_SEED = 9


def kmeans(points, centres, iterations):
    """Lloyd's algorithm, on NumPy arrays, CuPy arrays or SafeArrays."""
    for _ in range(iterations):
        # Squared distances, less each point's own squared norm, which cannot change the nearest.
        distances = (centres * centres).sum(axis=1) - points @ (2 * centres).T
        labels = np.argmin(distances, axis=1)
        sums, counts = np.zeros_like(centres), np.zeros_like(centres[:, 0])
        np.add.at(sums, labels, points)
        np.add.at(counts, labels, 1)
        centres = sums / counts[:, None]
    return centres


def three_blobs():
    """Points around three corners of a square."""
    corners = np.repeat([[0.0, 0.0], [10.0, 0.0], [0.0, 10.0]], 200, axis=0)
    return corners + np.random.default_rng(0).normal(size=corners.shape)


def centres_in_bounding_box(points, count):
    rng = np.random.default_rng(UNLUCKY_SEED)
    return rng.uniform(points.min(axis=0), points.max(axis=0), (count, points.shape[1]))


def main(device):
    points = three_blobs()
    start = centres_in_bounding_box(points, 3)
    centres = kmeans(sa.asarray(points, device=device), sa.asarray(start, device=device), 10)
    print(f"Centres after 10 iterations on {centres.device}:")
    print(centres.to_device("cpu").unwrap())
    print(centres.errors)
    return centres


if __name__ == "__main__":
    from hardware import best_device

    main(best_device())
