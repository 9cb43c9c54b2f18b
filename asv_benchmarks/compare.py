"""Measure the benchmark cases beside their unchecked peers, and print a Markdown table.

Exits with 1 if a case raises or gives a wrong result. A missed target shows only in the table.
"""

import argparse
import importlib
import itertools
import json
import os
import pkgutil
import platform
import statistics
import sys
import time
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import benchmarks
from .benchmarks._case import Case, Skipped, Suite
from .benchmarks._libraries import CHECKED, PEERS, cupy, has_gpu, libraries, release_memory
from .benchmarks._targets import Target
from .benchmarks._verify import find_mistake

CONTESTANTS = (CHECKED, *PEERS)
COLUMNS = ("Area", "Case", *CONTESTANTS, "Others", "Ratio", "Target", "Result")
SECONDS_PER_SAVE = 1


@dataclass
class Row:
    area: str
    case: str
    unit: str
    target: str
    costs: dict[str, float] = field(default_factory=dict)
    ratio: str = ""
    result: str = "ERROR"
    problem: str | None = None

    def figure(self, name: str) -> str:
        cost = self.costs[name]
        return f"{cost:.{3 if cost < 1 else 1}f} {self.unit}"

    def cells(self) -> list[str]:
        costs = [self.figure(name) if name in self.costs else "" for name in CONTESTANTS]
        rivals = [name for name in self.costs if name not in CONTESTANTS]
        others = ", ".join(f"{name} {self.figure(name)}" for name in rivals)
        return [self.area, self.case, *costs, others, self.ratio, self.target, self.result]


def all_suites() -> list[Suite]:
    for module in pkgutil.iter_modules(benchmarks.__path__):
        importlib.import_module(f"{benchmarks.__name__}.{module.name}")
    # Once Dask is loaded, each GPU call looks for its chunk, so those cases go last.
    return sorted((suite() for suite in Suite.__subclasses__()), key=lambda s: s.area == "dask")


def select(suites: list[Suite], filters: list[str]) -> list[tuple[Suite, Case]]:
    """The cases of the areas named, or of all areas, whose names have any of the other filters."""
    areas = {suite.area for suite in suites}.intersection(filters)
    words = [word for word in filters if word not in areas]
    suites = [suite for suite in suites if not areas or areas & {suite.area, suite.part_of}]
    cases = [(suite, case) for suite in suites for case in suite.cases]
    for word in words:
        if not any(word in case.name for _, case in cases):
            raise LookupError(f"{word!r} is neither an area nor part of a selected case's name")
    return [pair for pair in cases if not words or any(word in pair[1].name for word in words)]


def shard(text: str) -> slice:
    index, count = map(int, text.split("/"))
    if not 1 <= index <= count:
        raise ValueError(text)
    return slice(index - 1, None, count)


def cpu_model() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = (line.split(":", 1)[1].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.machine())


def describe_machine(devices: set[str]) -> dict[str, str]:
    machine = {"GPU": "none"}
    if has_gpu():
        runtime = cupy().cuda.runtime
        machine["GPU"] = runtime.getDeviceProperties(runtime.getDevice())["name"].decode()
        machine["CUDA runtime"] = "{}.{}".format(*divmod(runtime.runtimeGetVersion() // 10, 100))
    machine["CPU"] = f"{cpu_model()} ({os.cpu_count()} cores)"
    machine["Python"] = platform.python_version()
    for device in sorted(devices | {"cpu"}):
        peers = libraries(device).items()
        machine |= {name: peer.namespace.__version__ for name, peer in peers if name != CHECKED}
    return machine


def judge(targets: Sequence[Target], costs: dict[str, float]) -> tuple[str, str]:
    """The Ratio and Result cells. A target whose peer is not installed cannot be judged."""
    verdicts = [target.judge(costs) for target in targets if set(target.peers) <= set(costs)]
    ratio = ", ".join(figure for figure, _ in verdicts)
    if not all(met for _, met in verdicts):
        return ratio, "MISSED"
    return ratio, "met" if len(verdicts) == len(targets) else "peer absent"


def run_case(suite: Suite, case: Case) -> Row:
    row = Row(suite.area, case.name, suite.meter.unit, ", ".join(map(str, case.targets)))
    try:
        inputs = case.make_inputs(suite.device)
        with suite.surroundings():
            mistake = find_mistake(case, suite.device, inputs)
            row.costs = suite.meter.measure(case.bind_with_rivals(suite.device, inputs))
        row.ratio, row.result = judge(case.targets, row.costs)
        if mistake:
            row.result, row.problem = "WRONG", mistake
    except Skipped as reason:
        row.result = "skipped"
        print(f"{case.name}: skipped, as {reason}", file=sys.stderr, flush=True)
    except Exception:
        row.problem = traceback.format_exc(limit=-3)
    return row


def mean_row(suite: Suite, rows: list[Row]) -> Row:
    """A ratio of geometric means is the geometric mean of the ratios. Only a whole suite counts."""
    sound = [row.costs for row in rows if row.costs and not row.problem]
    skipped = sum(row.result == "skipped" for row in rows)
    name = f"geometric mean of {len(sound)} of {len(suite.cases)} cases on {suite.device}"
    row = Row(suite.area, name, suite.meter.unit, ", ".join(map(str, suite.mean_targets)))
    row.costs = {
        contestant: statistics.geometric_mean(costs[contestant] for costs in sound)
        for contestant in (sound[0] if sound else ())
        if all(contestant in costs for costs in sound)
    }
    row.ratio, row.result = judge(suite.mean_targets, row.costs)
    if len(sound) + skipped < len(suite.cases):
        row.result = "incomplete"
    return row


def run(chosen: list[tuple[Suite, Case]]) -> Iterator[Row]:
    for suite, pairs in itertools.groupby(chosen, key=lambda pair: pair[0]):
        rows = []
        for _, case in pairs:
            rows.append(run_case(suite, case))
            yield rows[-1]
            release_memory(suite.device)
        if suite.mean_targets:
            yield mean_row(suite, rows)


def print_row(cells: list[str] | tuple[str, ...]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def report(chosen: list[tuple[Suite, Case]], json_file: Path | None) -> list[Row]:
    machine = describe_machine({suite.device for suite, _ in chosen})
    print("; ".join(f"{name}: {value}" for name, value in machine.items()), end="\n\n")
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    rows: list[Row] = []

    def save() -> float:
        if json_file:
            record = {"machine": machine, "rows": list(map(asdict, rows))}
            json_file.write_text(json.dumps(record, indent=2) + "\n")
        return time.monotonic()

    saved = time.monotonic()
    for row in run(chosen):
        rows.append(row)
        print_row(row.cells())
        if time.monotonic() > saved + SECONDS_PER_SAVE:  # so an interrupted run keeps its figures
            saved = save()
        if row.problem:
            print(f"{row.case}: {row.problem}", file=sys.stderr, flush=True)
    save()
    return rows


def main() -> int:
    suites = all_suites()
    areas = ", ".join(dict.fromkeys(suite.area for suite in suites))
    parser = argparse.ArgumentParser("python -m asv_benchmarks.compare", description=__doc__)
    parser.add_argument(
        "filters",
        nargs="*",
        help=f"areas ({areas}), and words of which a case's name must have one",
    )
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="WORD",
        help="a word that every case's name must have; may be repeated",
    )
    parser.add_argument(
        "--shard",
        type=shard,
        default=slice(None),
        metavar="I/N",
        help="every Nth case, from the Ith",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures to FILE")
    parser.add_argument("--device", choices=("cpu", "cuda"), help="only this device's cases")
    arguments = parser.parse_intermixed_args()
    try:
        selected = select(suites, arguments.filters)
    except LookupError as error:
        parser.error(f"{error}; the areas are {areas}")
    selected = [pair for pair in selected if arguments.device in (None, pair[0].device)]
    selected = [pair for pair in selected if all(word in pair[1].name for word in arguments.only)]
    if not selected:
        parser.error("no case is left to run")
    selected = selected[arguments.shard]
    runnable = [(suite, case) for suite, case in selected if suite.can_run()]
    rows = report(runnable, arguments.json)
    tally = Counter(row.result for row in rows)
    tally["skipped for want of a GPU, Dask or NPBench"] = len(selected) - len(runnable)
    print("\n" + ", ".join(f"{count} {result}" for result, count in tally.items() if count))
    return 1 if any(row.problem for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
