"""Random statements, each with what the model makes of it.

`a` to `d` are vectors of floats, `i` and `j` of integers, and `s` is a scalar. No statement's
outcome depends on the order of a sum or of a scatter's updates.
"""

import math
import random

import numpy as np

from safearray import Kind
from tests import reference
from tests.core.reductions import reference as reductions
from tests.stress.model import Modelled, Session

FLOATS, INTEGERS = "abcd", "ij"
LINES = 3  # so few that faults often share one
SYMBOLS = {"/": np.divide, "*": np.multiply, "-": np.subtract, "+": np.add, "%": np.remainder}
VIEWS = {"[:]": np.s_[:], "[1:]": np.s_[1:], "[::-1]": np.s_[::-1], "[::2]": np.s_[::2]}


class Sequence(Session):
    """On a GPU, each mix of op, dtype and layout is a kernel to compile, so it has fewer."""

    def __init__(self, seed, device):
        self.random, self.frugal = random.Random(seed), device != "cpu"
        self.choice = self.random.choice
        self.real = np.dtype(self.one_of("float32", "float64", "float16"))
        self.whole = np.dtype(self.one_of("int32", "int8", "int64"))
        super().__init__(device=device)
        big = float(np.finfo(self.real).max)
        self.reals = [1.0, 2.0, -1.0, 3.0, 0.5, -2.0] * 2 + [0.0, 0.0, big, -big, np.inf, np.nan]
        self.wholes = [0, 1, -1, 2, -2, 3, 9, int(np.iinfo(self.whole).min)]
        for name in FLOATS + INTEGERS:
            create(self, name)
        self.run("s = a[0]")
        self.bind("s", self.model["a"].values[0], [])

    def one_of(self, usual, *others):
        return usual if self.frugal else self.choice([usual, *others])

    def pick(self, names, count=1, any_layout=False):
        """Some (text, model) pairs of one length."""
        picked = []
        for name in self.random.choices(names, k=count):
            x = self.model[name]
            if self.frugal and not any_layout and not x.values.flags.c_contiguous:
                self.run(f"{name} = {name}.copy()")
                self.bind(name, x.values, [], x)
            picked.append((name, self.model[name]))
        n = min(len(x.values) for _, x in picked)
        return [
            (name, x) if len(x.values) == n else (f"{name}[:{n}]", x.view(np.s_[:n]))
            for name, x in picked
        ]

    def index(self, length, distinct=False):
        """(text, model) of an index, some of whose entries may be out of bounds."""
        if not distinct and self.random.random() < 0.5:
            return self.pick(INTEGERS)[0]
        cells = range(length + 1)
        draw = self.random.sample(cells, 2) if distinct else self.random.choices(cells, k=4)
        entries = [n if n == length else self.choice([n, n - length]) for n in draw]
        text = f"np.array({entries}, '{self.whole}')" if self.frugal else str(entries)
        return text, Modelled(np.array(entries), set())

    def step(self):
        self.line = self.random.randint(1, LINES)
        self.ignored = self.choice(list(Kind)) if self.random.random() < 0.1 else None
        self.choice(STATEMENTS)(self)


def create(q, name=None):
    name = name or q.choice(FLOATS + INTEGERS)
    pool, dtype = (q.reals, q.real) if name in FLOATS else (q.wholes, q.whole)
    values = q.random.choices(pool, k=q.random.randint(4, 7))
    q.run(f"{name} = sa.asarray(np.array({values}, '{dtype}'), device=device)")
    q.bind(name, np.array(values, dtype), [])


def view(q):
    names, key = q.choice([FLOATS, FLOATS, INTEGERS]), q.choice(list(VIEWS))
    name, [(text, x)] = q.choice(names), q.pick(names, any_layout=True)
    if len(x.values[VIEWS[key]]) > 1:
        q.run(f"{name} = {text}{key}")
        q.model[name] = x.view(VIEWS[key])


def duplicate(q):
    names = q.choice([FLOATS, FLOATS, INTEGERS])
    name, [(text, x)] = q.choice(names), q.pick(names, any_layout=True)
    q.run(f"{name} = " + q.choice([f"{text}.copy()", f"pickle.loads(pickle.dumps({text}))"]))
    q.bind(name, x.values, [], x)


def _apply(q, text, name, ufunc, *operands):
    q.run(text)
    raws = [x.values if isinstance(x, Modelled) else x for x in operands]
    (values,), faults = reference.elementwise(ufunc, *raws)
    if isinstance(name, Modelled):
        q.write(name, values, faults, *operands)
    else:
        q.bind(name, values, faults, *operands)


def arithmetic(q):
    name, symbol = q.choice(FLOATS), q.choice("/*-" if q.frugal else "/*-+%")
    (left, x), (right, y) = q.pick(FLOATS, 2, any_layout=symbol == "/")
    _apply(q, f"{name} = {left} {symbol} {right}", name, SYMBOLS[symbol], x, y)


def in_place(q):
    symbol = q.one_of("/", *"*-+%")
    (left, x), (right, y) = q.pick(FLOATS, 2, any_layout=True)
    call = f"np.{SYMBOLS[symbol].__name__}({left}, {right}, out={left})"
    _apply(q, q.choice([f"{left} {symbol}= {right}", call]), x, SYMBOLS[symbol], x, y)


def with_a_scalar(q):
    name, [(text, x)], value = q.choice(FLOATS), q.pick(FLOATS), q.choice([*q.reals, 1e300])
    operand, y = q.choice([(value, value), ("s", q.model["s"])])
    _apply(q, f"{name} = {text} / {operand}", name, np.divide, x, y)


def masked(q):
    (source, x), (target, out) = q.pick(FLOATS, 2)
    mask = q.random.choices([True, False], k=len(x.values))
    q.run(f"np.sqrt({source}, out={target}, where={mask})")
    (values,), faults = reference.elementwise(np.sqrt, x.values, out=(out.values,), where=mask)
    q.write(out, values, faults, x)


def integer_division(q):
    name, [(left, x), (right, y)] = q.choice(INTEGERS), q.pick(INTEGERS, 2)
    _apply(q, f"{name} = {left} // {right}", name, np.floor_divide, x, y)


def cast(q):
    name, [(text, x)] = q.choice(INTEGERS), q.pick(FLOATS)
    q.run(f"{name} = {text}.astype('{q.whole}')")
    q.bind(name, *reference.cast(x.values, q.whole), x)


def assign(q):
    (left, x), (right, y) = q.pick(FLOATS, 2)
    q.run(f"{left}[...] = {right}")
    q.write(x, y.values.copy(), [], y)


def element(q):
    [(text, x)], s = q.pick(FLOATS), q.model["s"]
    if q.random.random() < 0.5:
        q.run(f"s = {text}[-1]")
        q.bind("s", x.values[-1], [], x)
    else:
        q.run(f"{text}[0] = s")
        q.write(x.view(np.s_[:1]), s.values, [], s)


def gather(q):
    name, [(text, x)] = q.choice(FLOATS), q.pick(FLOATS, any_layout=True)
    key, index = q.index(len(x.values))
    q.run(f"{name} = {text}[{key}]")
    q.bind(name, *reference.gather(x.values, (index.values,)), x, index)


def update_at(q):
    """A cell may be hit many times, but always by the same update."""
    if q.random.random() < 0.3:
        names, ufunc, update = INTEGERS, np.floor_divide, q.whole.type(q.choice([0, -1, 2]))
    else:
        names, ufunc = FLOATS, q.choice([np.add, q.one_of(np.divide, np.multiply)])
        update = q.real.type(q.choice(q.reals))
    name = q.choice(names)
    key, index = q.index(len(q.model[name].values))
    x = q.model[name]
    q.run(f"np.{ufunc.__name__}.at({name}, {key}, np.{update.dtype}({update.item()}))")
    q.write(x, *reference.scatter(ufunc, x.values, (index.values,), update), index)


def scatter(q):
    [(source, y)], [(target, x)] = q.pick(FLOATS), q.pick(FLOATS, any_layout=True)
    key, index = q.index(len(x.values), distinct=True)
    spellings = {None: "{}[{}] = {}[:2]", np.add: "np.add.at({}, {}, {}[:2])"}
    ufunc = q.choice(list(spellings))
    q.run(spellings[ufunc].format(target, key, source))
    q.write(x, *reference.scatter(ufunc, x.values, (index.values,), y.values[:2]), y)


def total(q):
    [(text, x)] = q.pick(FLOATS)
    exact = all(not math.isfinite(v) or (abs(v) < 64 and v % 0.5 == 0) for v in x.values.tolist())
    n = len(x.values) if exact else 2
    q.run(f"s = {text}[:{n}].sum()")
    q.bind("s", *reductions.reduction("sum", x.values[:n]), x)


def by_pairs(q):
    name, [(text, x)] = q.choice(FLOATS), q.pick(FLOATS)
    if len(x.values) < 4:
        return
    pairs, text = x.values[:4].reshape(2, 2), f"{text}[:4].reshape(2, 2)"
    function, rule = q.choice([("prod", reductions.reduction), ("cumsum", reductions.cumulative)])
    q.run(f"{name} = np.{function}({text}, 1).ravel()")
    values, faults = rule(function, pairs, 1)
    q.bind(name, values.ravel(), faults, x)


def scan(q):
    [(text, x)] = q.pick(FLOATS, any_layout=True)
    q.run(f"sa.check_numerics({text})")
    tally = reference.Tally("check_numerics", x.values.shape)
    for position, value in enumerate(x.values.tolist()):
        if not math.isfinite(value):
            kind = Kind.NAN_FOUND if math.isnan(value) else Kind.INF_FOUND
            tally.add((position,), [(kind, value)])
    q.write(x, x.values, tally.faults())


def through_the_host(q):
    name, [(text, x)] = q.choice(FLOATS), q.pick(FLOATS, any_layout=True)
    _apply(q, f"{name} = np.sqrt({text}.to_device('cpu')).to_device(device)", name, np.sqrt, x)


def clear(q):
    name = q.choice(list(q.model))
    q.run(f"{name}.clear_errors()")
    q.model[name].register.clear()


def read(q):
    """Only now and then, since reading resolves what would otherwise be merged while pending."""
    name = q.choice(list(q.model))
    q.script.append(f"{name}.errors")
    q.check(name)


STATEMENTS = [
    *(create, view, view, duplicate, through_the_host, clear, read),
    *(arithmetic, arithmetic, in_place, in_place, with_a_scalar, masked, integer_division, cast),
    *(assign, element, gather, update_at, update_at, scatter, total, by_pairs, scan),
]
