"""Seeded random expression graphs, fused and eager. `where` has a reference of its own."""

import random
from typing import NamedTuple

import numpy as np
import pytest

import safearray as sa
from tests.assertions import assert_values, host
from tests.fuse.support import assert_fused_equals_eager, faults, placed
from tests.samples import sprinkled

UNARY = ["np.exp({})", "np.log({})", "np.sqrt({})", "np.reciprocal({})", "abs({})", "{} ** 2"]
UNARY += ["{}.astype('float16')", "{}.astype('int16')", "np.clip({}, -3, 40)", "{} * s", "{} / 0"]
BINARY = ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} // {}", "{} % {}", "np.maximum({}, {})"]
SHAPES = [(3, 9), (3, 9), (9,), (3, 1), (1, 9), (), (2, 1, 9)]
DTYPES = ["float32", "float32", "float64", "float16", "int32"]
ARGUMENTS = 3


class Line(NamedTuple):
    template: str
    args: list


def random_lines(rng, selects):
    lines = []
    for known in range(ARGUMENTS, ARGUMENTS + rng.randint(2, 9)):
        template = rng.choice(
            rng.choice([UNARY, BINARY, *[["np.where({} > 9, {}, {})"]] * selects])
        )
        args = [rng.choice([known - 1, rng.randrange(known)]) for _ in range(template.count("{}"))]
        lines.append(Line(template, args))
    return lines


def compiled(lines, outputs):
    """Value number n is made on line n - 1."""
    body = [
        f"v{n} = {template.format(*(f'v{arg}' for arg in args))}"
        for n, (template, args) in enumerate(lines, ARGUMENTS)
    ]
    results = ", ".join(f"v{n}" for n in outputs)
    namespace = {"np": np}
    source = "\n    ".join(["def graph(v0, v1, v2, s):", *body, f"return [{results}]"])
    exec(compile(source, "graph.py", "exec"), namespace)
    return namespace["graph"]


def random_arguments(rng):
    values = np.random.default_rng(rng.randrange(1000))
    arrays = [sprinkled(values, rng.choice(SHAPES), rng.choice(DTYPES)) for _ in range(ARGUMENTS)]
    return [*arrays, rng.choice([0, 3, 1e5, -0.5])]


@pytest.fixture
def seeds(request):
    """Every graph is a new kernel, which only the CPU gets for nothing."""
    count = {"cpu": 60, "emulated": 3, "gpu": 6}[request.node.callspec.params["device"]]
    return range(request.param * 1000, request.param * 1000 + count)


batches = pytest.mark.parametrize("seeds", range(6), indirect=True)


@batches
def test_fused_equals_eager(device, seeds):
    for rng in map(random.Random, seeds):
        lines = random_lines(rng, selects=False)
        last = ARGUMENTS + len(lines) - 1
        outputs = [last, *rng.sample(range(last), rng.randint(0, 2))]
        assert_fused_equals_eager(device, compiled(lines, outputs), *random_arguments(rng))


def behind(index, shape):
    """The element of an operand of `shape` that broadcasting puts at `index`."""
    return tuple(
        min(i, n - 1) for i, n in zip(index[len(index) - len(shape) :], shape, strict=True)
    )


def used_elements(lines, values):
    """For each value, the elements that the last one needs, found one element at a time."""
    used = [np.zeros(value.shape, bool) for value in values]
    used[-1][...] = True
    for n, (template, args) in reversed(list(enumerate(lines, ARGUMENTS))):
        for index in map(tuple, np.argwhere(used[n])):
            there = [behind(index, used[arg].shape) for arg in args]
            needed = range(len(args))
            if "where" in template:
                needed = [0, 1 if values[args[0]][there[0]] > 9 else 2]
            for position in needed:
                used[args[position]][there[position]] = True
    return used


def faults_at_used_elements(lines, values, scalar):
    """Run each line eagerly on each of its used elements alone."""
    expected, all_used = [], used_elements(lines, values)
    for n, (template, args) in enumerate(lines, ARGUMENTS):
        used, found = all_used[n], {}
        for index in map(tuple, np.argwhere(used).tolist()):
            operands = [sa.asarray(np.broadcast_to(values[a], used.shape)[index]) for a in args]
            source = template.format(*(f"x[{i}]" for i in range(len(args))))
            for fault in eval(source, {"np": np, "x": operands, "s": scalar}).errors:
                count, first = found.get((fault.op, fault.kind), (0, index))
                found[fault.op, fault.kind] = count + 1, first
        expected += [(n - 1, *key, *extent) for key, extent in found.items()]
    return expected


@batches
def test_faults_count_only_where_they_are_selected(device, seeds):
    for rng in map(random.Random, seeds):
        lines, arguments = random_lines(rng, selects=True), random_arguments(rng)
        arguments[-1] = 3  # a scalar that overflows is one fault, wherever it is used
        size = ARGUMENTS + len(lines)
        eager = compiled(lines, range(size))(*placed(device, arguments))
        (fused,) = sa.fuse(compiled(lines, [size - 1]))(*placed(device, arguments))

        assert_values(fused, host(eager[-1]), signed_zeros=False)
        got = [(f.lineno, f.op, f.kind, f.count, f.index) for f in fused.errors]
        expected = faults_at_used_elements(lines, list(map(host, eager)), arguments[-1])
        assert set(got) == set(expected), lines


def test_a_guarded_division_is_clean_only_when_fused(device):
    def guarded(d):
        return np.where(d != 0, 2 / d, 0)

    d = sa.asarray([0.0, 4.0], device=device)
    assert guarded(d).errors
    assert faults(sa.fuse(guarded)(d)) == []
    assert_values(sa.fuse(guarded)(d), [0, 0.5])


@pytest.mark.parametrize("other_use", [lambda q: q, lambda q: q.max(), lambda q: np.isinf(q)])
def test_another_use_of_the_value_keeps_its_fault(device, other_use):
    def function(d):
        quotient = 2 / d
        return np.where(d != 0, quotient, 0), other_use(quotient)

    assert all(x.errors for x in assert_fused_equals_eager(device, function, np.array([0.0, 4.0])))
