"""Draw the README's chart from the figures that `asv_benchmarks.compare --json` wrote."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

from .benchmarks._libraries import CHECKED, CUPY, TORCH
from .benchmarks.fuse import COMPILED, CUPY_FUSE

# Each case's label, and its contestants in the order of `SERIES`.
EAGER, FUSED = (CHECKED, CUPY, TORCH), (CHECKED, CUPY_FUSE, COMPILED)
CASES = {
    ("division", "divide float16"): ("a / b, float16", EAGER),
    ("division", "divide float32"): ("a / b, float32", EAGER),
    ("division", "divide float64"): ("a / b, float64", EAGER),
    ("elementwise", "power"): ("a ** b", EAGER),
    ("reductions", "sum, axis 0"): ("a.sum(axis=0)", EAGER),
    ("scatter", "add.at, 2^25 updates into 4096 cells"): ("add.at into 4096 cells", EAGER),
    ("fuse", "fused log(a)*b/(a+b)+exp(-b)"): ("log(a)*b/(a+b)+exp(-b), fused", FUSED),
}
SERIES = {
    "safearray, checked": "#1f6feb",
    "CuPy, unchecked": "#8c959f",
    "PyTorch, unchecked": "#d0a215",
}
BAR = 0.27


def draw(record: dict, path: Path) -> None:
    costs = {(row["area"], row["case"]): row["costs"] for row in record["rows"]}
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 9})
    figure, axes = plt.subplots(figsize=(7.5, 4.4), layout="constrained")
    for number, (name, colour) in enumerate(SERIES.items()):
        times = [costs[case][contestants[number]] for case, (_, contestants) in CASES.items()]
        rows = [row + (number - 1) * BAR for row in range(len(CASES))]
        axes.bar_label(axes.barh(rows, times, BAR, label=name, color=colour), fmt="%.0f", padding=3)
    axes.set_yticks(range(len(CASES)), [label for label, _ in CASES.values()])
    axes.set_xlabel(f"Microseconds per call on an {record['machine']['GPU']} (shorter is better)")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(SERIES), frameon=False)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m asv_benchmarks.chart", description=__doc__)
    parser.add_argument("figures", type=Path, help="the JSON file")
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    arguments = parser.parse_args()
    draw(json.loads(arguments.figures.read_text()), arguments.chart)
