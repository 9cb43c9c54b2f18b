"""The heat equation on a plate in plain NumPy, with a classic bug: an unstable time step.

The step obeys the limit for a rod, dx^2 / (2 * diffusivity), but a plate's limit is half of that.
The error grows at every step until it overflows, and Inf - Inf then spreads NaN over the plate.
The report names the overflow that came first.
"""

import numpy as np

import safearray as sa

CELLS = 64
SPACING = 1 / CELLS
DIFFUSIVITY = 1e-4
ROD_LIMIT = SPACING**2 / (2 * DIFFUSIVITY)


def diffuse(initial, dt, steps):
    """Explicit Euler steps with fixed edges, on NumPy arrays, CuPy arrays or SafeArrays."""
    u = initial.copy()
    inner = u[1:-1, 1:-1]
    for _ in range(steps):
        neighbours = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        laplacian = (neighbours - 4 * inner) / SPACING**2
        inner += DIFFUSIVITY * dt * laplacian
    return u


def plate_with_hot_spot():
    plate = np.full((CELLS, CELLS), 20, np.float32)
    plate[20:25, 30:35] = 100
    return plate


def main(device):
    plate = diffuse(sa.asarray(plate_with_hot_spot(), device=device), dt=0.9 * ROD_LIMIT, steps=150)
    print(plate.errors)
    print(f"Mean temperature after 150 steps on {plate.device}: {float(plate.mean())}")
    return plate


if __name__ == "__main__":
    from hardware import best_device

    main(best_device())
