"""A slot of status, as the kernels write it and as the host reads it."""

import subprocess

import numpy as np
import pytest

from safearray import Kind
from safearray._backends.cuda.slots import LANES, SLOT, decode, header
from tests.emulator.compiler import COMPILER


@pytest.mark.usefixtures("emulated_gpus")
def test_the_compiler_lays_a_slot_out_as_numpy_does():
    facts = [f"sizeof(Slot) == {SLOT.itemsize}", f"KINDS == {len(Kind)}"]
    facts += [f"offsetof(Slot, {name}) == {SLOT.fields[name][1]}" for name in SLOT.names]
    facts += [f"1 << OVERFLOWED == {Kind.OVERFLOW.value}", f"1 << INVALID == {Kind.INVALID.value}"]
    source = "#include <cmath>\n#include <cstddef>\n" + header()
    source += "".join(f"static_assert({fact});\n" for fact in facts)
    command = [COMPILER, "-std=c++17", "-fsyntax-only", "-x", "c++", "-"]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("nan", "inf"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize(("n", "kind"), list(enumerate(Kind)))
def test_each_kind_is_read_from_its_own_place(n, kind, nan, inf):
    slots = np.zeros(1, SLOT)
    assert decode(slots.tobytes()) == []
    slot, (lane,) = slots[0], [i for i, kinds in enumerate(LANES) if kind in kinds]
    slot["count"][lane], slot["earliest"][lane] = 2**40, ~np.uint64(2**33)
    slot["verdicts"] = (1 | nan << 1 | inf << 2) << 3 * n
    slot["types"][lane], slot["operands"][lane, :2] = (2 * 8 + 1) | (8 * 8 + 2) << 8, [0xFFFF, 7]
    (found,) = decode(slots.tobytes())
    assert (found.kind, found.elements, found.first) == (kind, 2**40, 2**33)
    assert (found.nan, found.inf, found.operands) == (nan, inf, (-1, 7))
