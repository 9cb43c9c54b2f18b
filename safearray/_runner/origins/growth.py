"""Samples the magnitudes of a loop's variables now and then, to tell the story of a blow-up."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from types import FrameType
from typing import NamedTuple

import numpy as np

from safearray._runner import hooks
from safearray._runner.findings import Growth, LoopPlace
from safearray._runner.origins.sightings import moment, users_frames
from safearray._runner.origins.statements import Layout, Loop, Path
from safearray._runner.origins.values import (
    Contents,
    is_a,
    is_array_like,
    module_of,
    peak_of,
    value_at,
)
from safearray._status.fault import Fault

Magnitude = float | Callable[[], float]  # a GPU array's is read only when a report needs it
Key = tuple[str, str, str]  # a variable's file, function and name
_MOST_FRAMES, _MOST_VARIABLES, _MOST_SAMPLES = 4, 48, 256
_SHARE_OF_TIME, _FIRST_ALLOWANCE = 0.01, 300_000  # nanoseconds
_MOST_SAVED = 5_000_000  # nanoseconds, or a long start-up would pay for a burst of samples later
_MOST_REGULAR = 4  # samples at one count of passes while time is short, in all functions
_ELEMENTS_PER_NANOSECOND = 1
_FEW_ELEMENTS = 1 << 14
_RISE = 1.25  # the least ratio between successive samples that counts as growth
_LEAST_GROWTH = 1e3


class Sample(NamedTuple):
    time: int
    passes: dict[tuple[str, int], int]  # by file and line: the pass of that line in this step
    counters: dict[Key, float]  # the variables of the loops around it, outermost first
    magnitudes: dict[Key, Magnitude]


class Growths:
    def __init__(self, layout_of: Callable[[FrameType], Layout]) -> None:
        self._layout_of = layout_of
        self._samples: list[Sample] = []
        self._allowed, self._allowed_at = float(_FIRST_ALLOWANCE), time.perf_counter_ns()
        self._regular = Counter[int]()  # the samples that time did not allow, by the count
        self._fed_back: set[Key] = set()  # the variables that a loop's next pass reads back
        self.sample_on_gpu: Callable[[object], Magnitude | None] = lambda array: None

    def sample(self, frame: FrameType, count: int) -> None:
        """Take a sample if time allows, and of small arrays at least at passes 128, 256, ..."""
        began = time.perf_counter_ns()
        allowed = min(self._allowed + _SHARE_OF_TIME * (began - self._allowed_at), _MOST_SAVED)
        self._allowed, self._allowed_at = allowed, began
        if allowed > 0:
            self._regular.clear()
        is_regular = count >= 128 and count.bit_count() == 1
        if allowed > 0 or (is_regular and self._regular[count] < _MOST_REGULAR):
            self._regular[count] += allowed <= 0
            sample = self._take(frame, max(_FEW_ELEMENTS, allowed * _ELEMENTS_PER_NANOSECOND))
            if len(self._samples) >= _MOST_SAMPLES:
                del self._samples[: _MOST_SAMPLES // 2 : 2]
            self._samples += [sample] * bool(sample.magnitudes)
            self._allowed -= time.perf_counter_ns() - began

    def _frames(self, innermost: FrameType) -> list[tuple[FrameType, Layout, list[Loop]]]:
        """The user's frames, outermost first, each with its layout and its running loops."""
        users = users_frames(innermost)[:_MOST_FRAMES]
        found = [(each, self._layout_of(each), at) for each, at in users]
        return [(each, layout, layout.loops_around(at)) for each, layout, at in reversed(found)]

    def _paths(self, layout: Layout, loops: list[Loop], is_innermost: bool) -> Iterator[Path]:
        """The variables to sample in one frame. This also notes those that are fed back."""
        if not loops and not (is_innermost and layout.name != "<module>"):
            return
        lines = range(loops[0].line, loops[0].last_line + 1) if loops else range(1 << 30)
        read: set[Path] = set()
        for statement in layout.statements:
            if statement.line in lines:
                read.update(statement.reads)
                for path in statement.writes if loops else ():
                    if path in read:
                        self._fed_back.add((layout.filename, layout.name, str(path)))
                yield from (*statement.writes, *statement.reads)

    def _take(self, innermost: FrameType, most_elements: float) -> Sample:
        frames = self._frames(innermost)
        sample, seen = Sample(moment(), {}, {}, {}), set[int]()
        for frame, layout, loops in frames:
            counters = dict(_counters(frame, loops))
            sample.counters.update(
                {(layout.filename, layout.name, n): v for n, v in counters.items()}
            )
            if loops and Contents.gpu_array:
                sample.passes.update(_passes(frame, layout, loops[-1]))
            for path in dict.fromkeys(self._paths(layout, loops, frame is innermost)):
                value = value_at(frame, path)
                if not (is_array_like(value) or is_a(value, (float, np.floating))):
                    continue
                if id(value) in seen or len(seen) >= _MOST_VARIABLES or str(path) in counters:
                    continue
                seen.add(id(value))
                contents = Contents(value, False)
                most_elements -= contents.size() if contents.size() <= most_elements else 0
                magnitude = self._magnitude(contents, most_elements)
                if magnitude is not None:
                    # The last name may be a method's, such as `sum`.
                    is_own = value is value_at(frame, path.parent())
                    name = str(path.parent() if is_own else path)
                    sample.magnitudes[layout.filename, layout.name, name] = magnitude
        return sample

    def _magnitude(self, contents: Contents, most_elements: float) -> Magnitude | None:
        if contents.on_gpu:
            return self.sample_on_gpu(contents.on_gpu[0])
        if contents.size() > max(most_elements, _FEW_ELEMENTS):
            return None
        peaks = [peak_of(np.asarray(part)) for part in contents.on_host]
        return max([peak for peak in peaks if peak is not None], default=None)

    def describe(self, frame: FrameType, wants_growth: bool) -> dict[str, object]:
        """The fields of a `Context`, for a fault that is being made in this frame."""
        frames = self._frames(frame)
        places = [
            LoopPlace(layout.filename, loop.line, loop.last_line, name, value)
            for each, layout, loops in frames
            for loop in loops
            for name, value in list(_counters(each, [loop])) or [("", 0)]
        ]
        growth: list[Growth] = []
        if wants_growth and self._samples:
            growth = self._growth([*self._samples, self._take(frame, math.inf)])
        return {"loops": [tuple(each) for each in places], "growth": [tuple(g) for g in growth]}

    def describe_past(self, fault: Fault, loops: list[tuple[Layout, Loop]]) -> dict[str, object]:
        """The fields of a `Context` for a GPU's fault, which we learn of only later."""
        earlier = [each for each in self._samples if each.time < fault._time]
        places = []
        for layout, loop in loops:
            keys = [(layout.filename, layout.name, str(path)) for path in loop.counters]
            values = [(key[2], self._counter_at(fault, key)) for key in keys]
            name, value = next((each for each in values if each[1] is not None), ("", 0))
            places.append((layout.filename, loop.line, loop.last_line, name, value))
        return {"loops": places, "growth": [tuple(each) for each in self._growth(earlier)]}

    def _counter_at(self, fault: Fault, key: Key) -> int | None:
        """A loop variable's value at a fault, if it kept in step with the passes of that line."""
        frames, call = fault._own_frames(), fault.first_call
        places = [each[:2] for each in frames if (each.filename, each.name) == key[:2]][:1]
        points = [
            (each.passes[place], each.counters[key], each.time < fault._time)
            for each in self._samples
            for place in places
            if place in each.passes and key in each.counters
        ]
        if call is None or len(points) < 2 or points[0][0] == points[-1][0]:
            return None
        (first, start, _), (last, end, _) = points[0], points[-1]
        step = (end - start) / (last - first)
        for count, value, is_earlier in points:
            if value != start + step * (count - first) or (
                count != call and is_earlier != (count < call)
            ):
                return None
        # An operation may be called several times in a pass, which only samples on both sides of
        # the fault would show.
        is_direct = not fault._is_in_library() and frames[0][:2] in places
        is_bracketed = points[0][2] and not points[-1][2]
        value = start + step * (call - first)
        return int(value) if step and value.is_integer() and (is_direct or is_bracketed) else None

    def _growth(self, samples: list[Sample]) -> list[Growth]:
        if len(samples) < 2:
            return []
        clock, samples = _by_one_loop(samples)
        found = []
        for key in samples[-1].magnitudes:
            having = [each for each in samples if key in each.magnitudes]
            series = [(each, _read(each.magnitudes[key])) for each in having]
            # Drop a last sample with nothing finite.
            series = series[:-1] if not series[-1][1] else series
            start = len(series) - 1
            while start > 0 and series[start - 1][1] * _RISE < series[start][1]:
                start -= 1
            start += start < len(series) - 1 and not series[start][1]
            if start >= len(series) - 1:
                continue
            (first, low), (last, high) = series[start], series[-1]
            if high < _LEAST_GROWTH * max(low, 1):
                continue
            since, until = (each.counters.get(clock) if clock else None for each in (first, last))
            factor = None
            if since is not None and until is not None and until > since:
                exponent = (math.log(high) - math.log(low)) / (until - since)
                factor = math.exp(exponent) if exponent < 700 else None
            name = clock[2] if clock else None
            growth = Growth(key[2], key[1], key[0], low, high, name, since, until, factor)
            found.append((key not in self._fed_back, first.time, growth))
        return [growth for *_, growth in sorted(found, key=lambda each: each[:2])]


def _passes(frame: FrameType, layout: Layout, loop: Loop) -> Iterator[tuple[tuple[str, int], int]]:
    for index, statement in enumerate(layout.statements):
        if loop.line <= statement.line <= loop.last_line:
            count = hooks.passes_in(frame, index) + (statement.line > frame.f_lineno)
            for line in range(statement.line, statement.last_line + 1):
                yield (layout.filename, line), count


def _counters(frame: FrameType, loops: list[Loop]) -> Iterator[tuple[str, float]]:
    """The name and value of each loop's numeric variable, if any. An integer is preferred."""
    for loop in loops:
        values = [(str(path), value_at(frame, path)) for path in loop.counters]
        numbers = [
            (name, number) for name, value in values if (number := _number(value)) is not None
        ]
        usable = [each for each in numbers if abs(each[1]) < 2.0**63]
        yield from sorted(usable, key=lambda each: type(each[1]) is not int)[:1]


def _number(value: object) -> float | None:
    is_numpys = module_of(type(value)) == "numpy"
    plain = value.item() if is_numpys and isinstance(value, np.number) else value
    return plain if type(plain) is int or type(plain) is float else None


def _by_one_loop(samples: list[Sample]) -> tuple[Key | None, list[Sample]]:
    """The loop variable that best orders the latest samples, and those since it last restarted."""
    best: tuple[int, Key | None, list[Sample]] = 2, None, samples
    for key in samples[-1].counters:
        start = len(samples) - 1
        while (
            start and samples[start - 1].counters.get(key, math.inf) <= samples[start].counters[key]
        ):
            start -= 1
        run = list({each.counters[key]: each for each in samples[start:]}.values())
        if len(run) >= best[0]:  # on a tie the inner loop wins
            best = len(run), key, run
    return best[1:]


def _read(magnitude: Magnitude) -> float:
    return magnitude() if callable(magnitude) else magnitude
