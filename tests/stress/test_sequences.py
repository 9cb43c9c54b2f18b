"""Random programs give the model's values and faults: none is missed, and none is invented.

SAFEARRAY_STRESS_SEQUENCES sets how many run on each device. A failure prints its program.
"""

import contextlib
import os

import pytest

import safearray as sa
from tests.stress.model import observed, reported
from tests.stress.statements import Sequence

SEQUENCES = int(os.environ.get("SAFEARRAY_STRESS_SEQUENCES", 320))
STEPS = 16  # too few to fill a register
PARTS = 16


def run_sequence(seed, device):
    sequence, watch = Sequence(seed, device), sa.watch()
    watched = seed % 4 == 0
    try:
        with watch if watched else contextlib.nullcontext():
            for _ in range(STEPS):
                sequence.step()
        for name in sequence.model:
            sequence.check(name)
        if watched:
            assert observed(watch.errors) == reported(sequence.all_faults)
    except Exception as error:
        error.add_note("\n".join([f"seed {seed}:", *sequence.script]))
        raise
    return len(sequence.all_faults)


@pytest.mark.parametrize("part", range(PARTS))
def test_sequences_agree_with_the_model(device, part):
    seeds = range(SEQUENCES * part // PARTS, SEQUENCES * (part + 1) // PARTS)
    assert sum(run_sequence(seed, device) for seed in seeds) >= len(seeds)
