"""Runs PTX on the host, a thread at a time, to show what a rewritten kernel would report.

It knows the instructions that the tests' kernels compile to. Approximate ones are exact here, and
nothing is fused, so it says nothing of a GPU's last bits.
"""

import ctypes
import ctypes.util
import itertools
import math
import operator
import re
from collections import defaultdict

import numpy as np

from safearray._backends.cuda.ptx.syntax import Instruction, Label, parse

_libm = ctypes.CDLL(ctypes.util.find_library("m"))
for _function, _type in (_libm.fma, ctypes.c_double), (_libm.fmaf, ctypes.c_float):
    _function.argtypes, _function.restype = [_type] * 3, _type
_ROUNDING = {"rm": 0x400, "rp": 0x800, "rz": 0xC00}  # of <fenv.h> on x86-64
_FLOATS = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
_TYPE = re.compile(r"[bsuf]\d+|f16x2|pred")
_VARIABLE = re.compile(
    r"\.(global|const|shared|local)\s+(?:\.align \d+\s+)?\.[bsuf](\d+)\s+([\w$]+)"
    r"(?:\[(\d*)\])?(?:\s*=\s*\{?([^};]*))?"
)
_SPACES = {"global": 1 << 40, "const": 1 << 40, "shared": 1 << 20, "local": 1 << 30}
_RELATIONS = {"eq": "eq", "ne": "ne", "lt": "lt", "le": "le", "gt": "gt", "ge": "ge"}
_RELATIONS |= {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}
_LOGIC = {"and": operator.and_, "or": operator.or_, "xor": operator.xor}
_OF_FLOATS = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "abs": np.abs},
    **{"neg": np.negative, "min": np.fmin, "max": np.fmax, "sqrt": np.sqrt, "rcp": np.reciprocal},
    **{"lg2": np.log2, "ex2": np.exp2, "sin": np.sin, "cos": np.cos, "tanh": np.tanh},
    "rsqrt": lambda x: np.reciprocal(np.sqrt(x)),
    "copysign": lambda sign, size: np.copysign(size, sign),
    "fma": lambda a, b, c: type(a)((_libm.fmaf if a.itemsize == 4 else _libm.fma)(a, b, c)),
}
_OF_INTEGERS = {
    **{"add": operator.add, "sub": operator.sub, "neg": operator.neg, "not": operator.invert},
    **{"min": min, "max": max, "abs": abs, "popc": int.bit_count, **_LOGIC},
    "div": lambda a, b: abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else -1,
    "rem": lambda a, b: abs(a) % abs(b) * (1 if a >= 0 else -1) if b else -1,
    "exch": lambda _, new: new,
    "cas": lambda old, expected, new: new if old == expected else old,
}


def _width(kind):
    return {"pred": 1, "f16x2": 32}.get(kind) or int(kind[1:])


def _decoded(bits, kind, flushes=False):
    width = _width(kind)
    bits %= 1 << width
    if kind in _FLOATS:
        x = np.dtype(f"u{width // 8}").type(bits).view(_FLOATS[kind])
        return x * 0 if flushes and kind == "f32" and abs(x) < 2.0**-126 else x
    return bits - (1 << width) if kind[0] == "s" and bits >> width - 1 else bits


def _encoded(x, kind):
    if kind not in _FLOATS:
        return int(x) % (1 << _width(kind))
    x = _FLOATS[kind](x)
    return 0x7FFFFFFF if kind == "f32" and x != x else int(x.view(f"u{x.itemsize}"))


class Machine:
    def __init__(self, ptx):
        module = parse(ptx)
        self._functions, self._symbols, self._free = module.functions(), {}, dict(_SPACES)
        self._global, self.steps = {}, 0
        bodies = [line for f in self._functions.values() for line in f.body]
        for text in (each for each in module.parts + bodies if isinstance(each, str)):
            if found := _VARIABLE.search(text):
                space, bits, name, count, values = found.groups()
                size = int(bits) // 8
                address = self._symbols[name] = self._allocate(space, size * int(count or 1024))
                for n, value in enumerate(values.split(",") if values else ()):
                    _store(self._global, address + n * size, size, _literal(value.strip()))

    def _allocate(self, space, size):
        address = self._free[space]
        self._free[space] += size + 256 - size % 256
        return address

    def count_parameters(self, name):
        return self._functions[name].parameters.count(".param ")

    def launch(self, name, grid, block, args):
        """Arrays are passed by address, and get what is written to them. Others go by value."""
        arrays, given = {}, []
        for x in args:
            if isinstance(x, np.ndarray):
                address = self._allocate("global", x.nbytes)
                self._global.update(enumerate(x.tobytes(), address))
                arrays[address], x = x, np.uint64(address)
            given.append(dict(enumerate(x.tobytes())))
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        with np.errstate(all="ignore"):
            for ctaid in reversed(_indices(grid)):  # so the first to report is not the first
                shared, threads = {}, []
                for number, tid in enumerate(_indices(block)):
                    sizes = {"tid": tid, "ntid": block, "ctaid": ctaid, "nctaid": grid}
                    thread = _Thread(self, shared, number % 32, sizes)
                    threads.append(thread.call(self._functions[name], given))
                _run_block(threads)
        for address, x in arrays.items():
            data = bytes(self._global[address + n] for n in range(x.nbytes))
            x[...] = np.frombuffer(data, x.dtype).reshape(x.shape)


def _indices(size):
    return [index[::-1] for index in itertools.product(*map(range, size[::-1]))]


def _run_block(threads):
    """Each thread yields at a barrier, and with its value at an exchange within its warp."""
    ready, at_barrier = dict.fromkeys(range(len(threads))), []
    while ready:
        meetings = defaultdict(dict)
        for number, reply in ready.items():
            try:
                instruction, value = threads[number].send(reply)
            except StopIteration:
                continue
            if instruction is None:
                at_barrier.append(number)
            else:
                meetings[number // 32, instruction][number % 32] = value
        ready = {32 * warp + lane: met for (warp, _), met in meetings.items() for lane in met}
        if not ready:
            ready, at_barrier = dict.fromkeys(at_barrier), []


def _literal(text):
    return int(text[2:], 16) if text[:2] in ("0f", "0d") else int(text.rstrip("U"), 0)


def _store(memory, address, size, bits):
    memory.update(enumerate((bits % (1 << 8 * size)).to_bytes(size, "little"), address))


def _load(memory, address, size):
    return int.from_bytes([memory.get(address + n, 0) for n in range(size)], "little")


class _Thread:
    def __init__(self, machine, shared, lane, sizes):
        self._machine, self._shared, self._local, self._lane = machine, shared, {}, lane
        self._special = {f"%{n}.{a}": v[i] for n, v in sizes.items() for i, a in enumerate("xyz")}
        self._special |= {"%laneid": lane, "%lanemask_lt": (1 << lane) - 1, "WARP_SZ": 32}

    def call(self, function, given):
        outer, self._registers = getattr(self, "_registers", None), {}
        names = re.findall(r"([\w$]+)(?:\[\d+\])?\s*(?:,|$)", function.parameters)
        results = re.findall(r"([\w$]+)(?:\[\d+\])?\s*\)", function.results)
        parameters = defaultdict(dict, zip(names, given, strict=False))
        labels = {x.name: n for n, x in enumerate(function.body) if isinstance(x, Label)}
        at, named = 0, {}
        while at < len(function.body):
            line, at = function.body[at], at + 1
            if not isinstance(line, Instruction):
                continue
            self._machine.steps += 1
            named.update((r.name, r) for r in line.results)
            if line.guard and self._registers[named[line.guard.lstrip("!")]] == ("!" in line.guard):
                continue
            if line.name in ("ret", "exit"):
                break
            if line.name == "bra":
                at = labels[line.operands[0].text]
            elif line.name in ("bar", "barrier"):
                yield None, None
            elif line.name in ("shfl", "match", "activemask"):
                yield from self._exchange(line)
            elif line.name == "call":
                arguments = [dict(parameters[r.name]) for r in line.sources]
                returned = yield from self.call(self._machine._functions[line.callee], arguments)
                parameters.update(zip([r.name for r in line.results], returned, strict=True))
            elif line.name in ("ld", "st", "atom", "red"):
                self._access(line, parameters)
            elif line.name not in ("membar", "fence", "stacksave"):
                self._compute(line)
        self._registers = outer
        return [parameters[name] for name in results]

    def _bits(self, operand):
        if operand.text[0] == "!":
            return not self._registers[operand.registers[0]]
        if operand.register:
            return self._registers.get(operand.register, 0xDEAD)
        if operand.text[0] == "{":
            parts = operand.elements()
            width = next(part.register.bits for part in parts if part.register)
            return sum(self._bits(x) % (1 << width) << n * width for n, x in enumerate(parts))
        known = self._special.get(operand.text, self._machine._symbols.get(operand.text))
        return _literal(operand.text) if known is None else known

    def _set(self, operand, bits):
        for part in operand.elements():
            if part.register:
                self._registers[part.register] = bits % (1 << part.register.bits)
                bits >>= part.register.bits

    def _exchange(self, line):
        result, *operands = line.operands
        values = [self._bits(each) for each in operands]
        met = yield line, values[0] if values else 0
        if line.name != "shfl":
            self._set(result, sum(1 << n for n, x in met.items() if x == met[self._lane]))
            return
        moves = {"down": operator.add, "up": operator.sub, "bfly": operator.xor}
        lane = moves.get(line.modifiers[1], lambda _, n: n)(self._lane, values[1])
        self._set(result, met.get(lane, values[0]) | (lane in met) << 32)

    def _access(self, line, parameters):
        kind = [each for each in line.modifiers if _TYPE.fullmatch(each)][-1]
        at = next(n for n, each in enumerate(line.operands) if each.text[0] == "[")
        where, size = line.operands[at], _width(kind) // 8
        base, _, offset = where.text[1:-1].partition("+")
        address = int(offset or 0)
        if line.space == "param":
            memory = parameters[base]
        else:
            address += self._bits(where._replace(text=base))
            spaces = self._shared, self._local, self._machine._global
            memory = spaces[(address >= _SPACES["local"]) + (address >= _SPACES["global"])]
            assert address in memory or memory is not self._machine._global, f"{line} is astray"
        if line.name == "st":
            for n, part in enumerate(line.operands[1].elements()):
                _store(memory, address + n * size, size, self._bits(part))
            return
        old = _load(memory, address, size)
        if line.name != "ld":
            functions = _OF_FLOATS if kind in _FLOATS else _OF_INTEGERS
            function = next(functions[each] for each in line.modifiers if each in functions)
            values = [old, *map(self._bits, line.operands[at + 1 :])]
            new = function(*[_decoded(each, kind) for each in values])
            _store(memory, address, size, _encoded(new, kind))
        for n, part in enumerate(line.operands[0].elements() if at else ()):
            bits = _load(memory, address + n * size, size) if line.name == "ld" else old
            self._set(part, _decoded(bits, kind) if kind[0] == "s" else bits)

    def _compute(self, line):
        kinds = [each for each in line.modifiers if _TYPE.fullmatch(each)]
        result, *operands = line.operands
        bits = [self._bits(each) for each in operands]
        if line.name in ("mov", "cvta"):
            value = bits[0]
        elif line.name == "selp":
            value = bits[0] if bits[2] else bits[1]
        elif line.name == "isspacep":
            value = int(bits[0] >= _SPACES["global"])
        elif kinds[-1] == "f16x2":
            halves = [_value(line, ["f16"], [x >> shift for x in bits]) for shift in (0, 16)]
            value = halves[0] | halves[1] << 16
        elif kinds[0] == "f16x2":
            value = sum(
                _value(line, ["f16", "f32"], [x]) << 16 * n for n, x in enumerate(bits[::-1])
            )
        else:
            value = _value(line, kinds, bits)
        self._set(result, value)


def _value(line, kinds, bits):
    name, modifiers, kind = line.name, line.modifiers, kinds[-1]
    values = [_decoded(each, kind, "ftz" in modifiers) for each in bits]
    if name == "setp":
        holds = _compare(modifiers[0], *values[:2])
        return int(_LOGIC[modifiers[1]](holds, bool(bits[2])) if bits[2:] else holds)
    if name == "testp":
        return int({"finite": np.isfinite, "infinite": np.isinf}[modifiers[0]](values[0]))
    if kinds[0] not in _FLOATS:
        if name == "cvt":
            return _to_integer(values[0], kinds[0], modifiers[0]) if kind in _FLOATS else values[0]
        return _of_integers(name, modifiers, _width(kind), values, bits)
    _libm.fesetround(_ROUNDING.get(modifiers[0], 0))
    try:
        if name != "cvt":
            x = _OF_FLOATS[name](*values)
        elif kind == kinds[0] and modifiers[0].endswith("i"):
            x = _ROUNDED[modifiers[0]](values[0])
        else:
            x = np.array(values[0]).astype(_FLOATS[kinds[0]])[()]
    finally:
        _libm.fesetround(0)
    if "sat" in modifiers:
        x = min(max(x, 0), 1) if x == x else 0
    if name == "abs":
        return bits[0] % (1 << _width(kind) - 1)
    return _encoded(x * 0 if "ftz" in modifiers and abs(float(x)) < 2.0**-126 else x, kinds[0])


_ROUNDED = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


def _compare(relation, a, b):
    if a != a or b != b:
        return relation == "nan" or relation.endswith("u")
    if relation in ("num", "nan"):
        return relation == "num"
    return bool(getattr(operator, _RELATIONS[relation.removesuffix("u")])(a, b))


def _to_integer(x, kind, rounding):
    limits = np.iinfo(f"{'i' if kind[0] == 's' else 'u'}{_width(kind) // 8}")
    return (
        0 if math.isnan(x) else int(min(max(float(_ROUNDED[rounding](x)), limits.min), limits.max))
    )


def _of_integers(name, modifiers, width, values, bits):
    if name in ("mul", "mad"):
        product = values[0] * values[1] >> (width if "hi" in modifiers else 0)
        return product + sum(bits[2:])
    if name in ("shl", "shr"):
        return (operator.lshift if name == "shl" else operator.rshift)(
            values[0], min(bits[1], width)
        )
    if name == "clz":
        return width - values[0].bit_length()
    if name == "bfe":
        return values[0] >> bits[1] & (1 << bits[2]) - 1
    if name == "bfi":
        mask = (1 << bits[3]) - 1 << bits[2]
        return values[1] & ~mask | values[0] << bits[2] & mask
    return _OF_INTEGERS[name](*values)
