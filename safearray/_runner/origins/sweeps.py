"""Looks through all of a frame's variables for a NaN or an Inf whose origin has got past us.

That happens in a pass that was not looked at. The statement that last wrote the variable is named.
"""

import time
from collections.abc import Callable
from types import FrameType, SimpleNamespace
from typing import cast

from safearray._runner.origins.passes import Watched
from safearray._runner.origins.recorder import Place, Recorder
from safearray._runner.origins.sightings import credible, users_frames
from safearray._runner.origins.statements import Layout, Path, Statement
from safearray._runner.origins.values import (
    INF,
    NAN,
    Owner,
    is_array_like,
    owner_of_value,
    specials_in,
    value_at,
)
from safearray._status.fault import Frame

_MOST_FRAMES = 8
# The limit on a scan grows with CPU time. A larger array, like a vast `np.zeros`, is barely used.
_FIRST_ELEMENTS, _ELEMENTS_PER_SECOND = 1 << 24, 1 << 26


def sweep_frames(
    innermost: FrameType, flags: int, layout_of: Callable[[FrameType], Layout], recorder: Recorder
) -> None:
    users = users_frames(innermost)[:_MOST_FRAMES]
    for takes_derived in False, True:  # what was computed from another variable is the last resort
        for frame, line in users:
            _sweep(frame, layout_of(frame), line, flags, recorder, frame, takes_derived)


def sweep_inputs(frame: FrameType, reader: Watched, recorder: Recorder) -> None:
    """Note the specials that a statement has read from an object or another module's variable."""
    for name, value in reader.inputs(frame):
        found = [(name, value, specials_in(value) & ~reader.literals)]
        if new := found[0][2] & (NAN | INF) & ~recorder.seen:
            place = place_of_source(frame, reader, recorder, name)
            place = place or recorder.place(frame, reader.statement.line, None)
            recorder.add_arrived(place, found, new, False)
            recorder.see(found)


def place_of_source(
    frame: FrameType, reader: Watched, recorder: Recorder, name: str | None = None
) -> Place | None:
    """The place of the statement that last made or changed a library object that `reader` reads."""
    writers = writers_in(frame, reader.layout, reader.statement.line, True)
    roots = {path.names[0] for path in reader.statement.reads}
    roots = roots if name is None else {name.partition(".")[0]}
    sources = [
        watched.statement.line
        for path, watched in writers.items()
        if path.names[0] in roots
        and watched.name_of_callee(frame) is not None
        and not is_array_like(value_at(frame, path.root()))
        and owner_of_value(value_at(frame, path.root())) is Owner.LIBRARY
    ]
    return recorder.place(frame, max(sources), None) if sources else None


def as_frame(variables: dict[str, object]) -> FrameType:
    """A stand-in for the frame of a module that has ended, with all that `value_at` needs."""
    return cast(FrameType, SimpleNamespace(f_globals=variables, f_builtins={}))


def sweep_module(
    variables: dict[str, object], layout: Layout, flags: int, recorder: Recorder
) -> None:
    end = layout.statements[-1].line + 1
    _sweep(as_frame(variables), layout, end, flags, recorder, None, True)


def writers_in(
    frame: FrameType, layout: Layout, line: int, is_running: bool
) -> dict[Path, Watched]:
    """For each variable, the last statement above this line that may have written it."""
    writers: dict[Path, Watched] = {}
    statements = [s for s in layout.statements if is_running or _has_only_globals(s)]
    loops = layout.loops_around(line)
    end = loops[0].last_line if loops else 0  # those below have run in an earlier pass
    below = [s for s in statements if line <= s.line <= end]
    for statement in below + [s for s in statements if s.line < line]:
        watched = Watched(layout, statement)
        is_in_place = not statement.writes and watched.name_of_callee(frame) is not None
        for path in statement.reads if is_in_place else statement.writes:
            writers[path] = watched
    return {path: each for path, each in writers.items() if not each.leaves_unwritten}


def _has_only_globals(statement: Statement) -> bool:
    return all(path.slot < 0 for path in (*statement.reads, *statement.writes))


def _sweep(
    frame: FrameType,
    layout: Layout,
    line: int,
    flags: int,
    recorder: Recorder,
    running: FrameType | None,
    takes_derived: bool,
) -> None:
    if recorder.seen_in_arrays == NAN | INF:
        return
    writers = writers_in(frame, layout, line, running is not None)
    values = {path: value_at(frame, path) for path in writers}
    most = _FIRST_ELEMENTS + time.process_time() * _ELEMENTS_PER_SECOND
    held = {
        path: sorts for path, x in values.items() if (sorts := specials_in(x, most) & (NAN | INF))
    }

    def is_derived(path: Path) -> bool:
        inputs = [value for _, value in writers[path].inputs(frame) if value is not values[path]]
        return bool(specials_in(inputs) & held[path])

    for path in sorted(held, key=lambda each: (is_derived(each), writers[each].statement.line)):
        watched, value = writers[path], values[path]
        new = held[path] & ~(recorder.seen_in_arrays if is_array_like(value) else recorder.seen)
        if not new or (not takes_derived and is_derived(path)):
            continue
        at, found = watched.statement.line, [(str(path), value, held[path])]
        alone = Place(None, (Frame(layout.filename, at, layout.name),), None)
        place = alone if running is None else recorder.place(running, at, None)._replace(frame=None)
        watched.classify(frame, False)
        unspelled = new & ~watched.literals
        if is_derived(path) and not is_array_like(value):  # maybe from a sentinel in an argument
            unspelled &= ~recorder.spelled
        believed = flags if watched.calls_compiled_code(frame) else credible(flags, [value])
        if not recorder.add_computed(
            place, found, unspelled, believed, watched.name_of_callee(frame)
        ):
            recorder.add_arrived(place, found, new, False)
        recorder.see(found)
