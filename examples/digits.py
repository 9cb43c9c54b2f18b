"""Standardise the pixels of scikit-learn's handwritten digits, and find out what went wrong.

Three of the 64 pixels are blank in every image. Their standard deviation is 0, so standardising
them is 0 / 0. A GPU makes those NaNs silently; the report names the line and the first of them.
"""

import numpy as np
from sklearn.datasets import load_digits

import safearray as sa

CLASSES = 10


def sum_by_label(rows: sa.SafeArray, labels: sa.SafeArray) -> sa.SafeArray:
    sums = sa.asarray(np.zeros((CLASSES, rows.shape[1])), device=rows.device)
    np.add.at(sums, labels, rows)
    return sums


def mean_over_classes(class_sums: sa.SafeArray, images: int) -> sa.SafeArray:
    total = sa.asarray(np.zeros((1, class_sums.shape[1])), device=class_sums.device)
    np.add.at(total, [0] * CLASSES, class_sums)
    return total / images


def standardise(pixels: sa.SafeArray, labels: sa.SafeArray) -> sa.SafeArray:
    images = pixels.shape[0]
    centred = pixels - mean_over_classes(sum_by_label(pixels, labels), images)
    variance = mean_over_classes(sum_by_label(centred * centred, labels), images)
    return centred / np.sqrt(variance)


def main(device: str) -> sa.SafeArray:
    pixels, labels = (sa.asarray(array, device=device) for array in load_digits(return_X_y=True))
    standardised = standardise(pixels, labels)
    print(f"Standardised {pixels.shape[0]} images of {pixels.shape[1]} pixels on {pixels.device}.")
    print(standardised.errors)
    return standardised


if __name__ == "__main__":
    from hardware import best_device

    main(best_device())
