"""Finds NumPy's overridable functions, and holds the registry to that list."""

import importlib
import inspect
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing.overrides import get_overridable_numpy_array_functions

import safearray as sa
from safearray._routines.registry import FUNCTIONS, UNSUPPORTED, Group, implements, why_unsupported
from tests.routines import support_table
from tests.routines.harness import all_cases, name_of

LAZY_MODULES = "char fft lib.scimath lib.stride_tricks linalg ma polynomial rec strings"
# Arguments that NumPy 2.3 still takes, with a warning, and that later versions do not.
# Those versions check these functions.
DEPRECATED = {
    np.corrcoef: ["bias", "ddof"],
    np.reshape: ["newshape"],
    **{
        f: ["interpolation"] for f in (np.percentile, np.quantile, np.nanpercentile, np.nanquantile)
    },
}


def overridable():
    """NumPy's list, in which a function that takes `like=` also appears as a hidden twin."""
    for name in LAZY_MODULES.split():
        importlib.import_module(f"numpy.{name}")
    return {
        getattr(np, f.__name__) if f.__module__ == "numpy" else f
        for f in get_overridable_numpy_array_functions()
        if f.__module__.partition(".")[0] == "numpy"
    }


def names(functions):
    return sorted(map(name_of, functions))


def test_every_overridable_function_is_in_exactly_one_group():
    unsupported = set(filter(why_unsupported, overridable()))
    assert names(overridable() - unsupported - FUNCTIONS.keys()) == []
    assert names(unsupported & FUNCTIONS.keys()) == []


def test_the_registry_holds_nothing_else_but_generalised_ufuncs():
    # NumPy 2.3 does not dispatch the functions of numpy.polynomial.
    others = [f for f in FUNCTIONS.keys() - overridable() if "polynomial." not in name_of(f)]
    assert names(f for f in others if not getattr(f, "signature", None)) == []
    known = {name for f in overridable() for name in (f.__module__, f"numpy.{name_of(f)}")}
    assert UNSUPPORTED.keys() <= known


def test_a_function_cannot_join_a_second_group():
    with pytest.raises(RuntimeError, match="already in a group"):
        implements(Group.MOVEMENT, np.reshape)(np.reshape)


def test_every_supported_function_is_compared_with_numpy():
    compared = {case.function for case in all_cases() if not case.expected.raises}
    # NumPy 2.3 does not dispatch the functions of numpy.polynomial.
    undispatched = {f for f in FUNCTIONS.keys() - overridable() if "polynomial." in name_of(f)}
    assert names(FUNCTIONS.keys() - undispatched - compared) == []


def test_an_unsupported_function_says_why():
    from numpy.lib import recfunctions

    x = sa.asarray([1, 2], device="cpu")
    for call, message in [
        (lambda: np.busday_offset("2020-01-01", x), "numpy.busday_offset: it works on dates"),
        (lambda: np.strings.upper(x), "numpy.strings.upper: it works on text"),
        (lambda: recfunctions.repack_fields(x), "it works on structured records"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


def mismatches(theirs, ours):
    """How a call that NumPy accepts could fail, or mean something else, with our signature."""
    positional = [p for p in ours.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    rest = {p.kind for p in ours.values()}
    for place, parameter in enumerate(theirs.values()):
        name, kind = parameter.name, parameter.kind
        if kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            if kind not in rest:
                yield f"takes no *{name}"
            continue
        by_place = positional[place] if place < len(positional) else None
        by_name = ours.get(name) if name in ours and ours[name].kind else None
        if kind != parameter.KEYWORD_ONLY and not by_place and parameter.VAR_POSITIONAL not in rest:
            yield f"{name} cannot be passed by position"
        if kind != parameter.POSITIONAL_ONLY and not by_name and parameter.VAR_KEYWORD not in rest:
            yield f"{name} cannot be passed by name"
        if kind == parameter.POSITIONAL_OR_KEYWORD and by_place and by_place is not by_name:
            yield f"{name} is not argument {place}"
        match = by_place if kind == parameter.POSITIONAL_ONLY else by_name
        if match and not same_default(parameter.default, match.default):
            yield f"{name} defaults to {match.default!r}, not {parameter.default!r}"


def same_default(theirs, ours):
    if theirs is inspect.Parameter.empty or ours is inspect.Parameter.empty:
        return theirs is inspect.Parameter.empty
    if theirs is float:  # as a dtype, None means the same
        return ours in (float, None)
    # Either side may have a marker of its own for an absent argument.
    return repr(theirs) == "<no value>" or type(ours) is object or theirs == ours


def test_implementations_take_numpys_arguments():
    problems = []
    for function in FUNCTIONS.keys() & overridable():
        try:
            theirs = dict(inspect.signature(function).parameters)
        except ValueError:  # NumPy 2.3 has none for its compiled functions
            continue
        theirs.pop("like", None)  # which NumPy consumes
        if any(name in theirs for name in DEPRECATED.get(function, ())):
            continue
        ours = inspect.signature(FUNCTIONS[function].implementation).parameters
        problems += [f"{name_of(function)}: {problem}" for problem in mismatches(theirs, ours)]
    assert not problems, "\n".join(sorted(problems))


def test_importing_safearray_leaves_numpys_slow_modules_alone():
    slow = "{'numpy.ma', 'numpy.lib.recfunctions', 'numpy.testing'}"
    code = f"import sys, safearray; print(sorted({slow} & set(sys.modules)))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[]"


def test_the_support_table_is_fresh():
    page = support_table.PAGE.read_text(encoding="utf-8")
    assert page == support_table.render(), "run: python -m tests.routines.support_table"
