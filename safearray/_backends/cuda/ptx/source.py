"""What the text of a kernel's source says of its statements, which its PTX does not.

A math function such as `logf` is inlined with no line of its own, and makes its -Inf from a
constant. Only the text tells that constant from one that the author meant.
"""

import functools
import linecache
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from safearray._backends.cuda.ptx.syntax import Place
from safearray._backends.cuda.ptx.tags import GIVEN_INF, GIVEN_NAN

# Those that are more than one instruction. The first have poles, and cannot overflow.
WITH_POLES = frozenset("log log2 log10 log1p logb atanh erfinv erfcinv normcdfinv y0 y1 yn".split())  # noqa: SIM905
OVERFLOWING = frozenset(
    """
    cosh cyl_bessel_i0 cyl_bessel_i1 erfcx exp exp2 exp10 expm1 gamma hypot ldexp lgamma norm3d
    norm4d pow rcbrt rhypot scalbn sinh tan tgamma
    """.split()  # noqa: SIM905
)
_BOUNDED = frozenset(
    """
    acos acosh asin asinh atan atan2 cbrt cos cospi erf erfc fmod j0 j1 jn normcdf remainder remquo
    sin sincos sincospi sinpi tanh
    """.split()  # noqa: SIM905
)
_FUNCTIONS = {
    name + suffix: name for name in WITH_POLES | OVERFLOWING | _BOUNDED for suffix in ("", "f")
}
_FUNCTIONS |= {f"arc{name[1:]}": name for name in "acos acosh asin asinh atan atan2 atanh".split()}  # noqa: SIM905
_FUNCTIONS |= {"power": "pow", "float_power": "pow", "divmod": "fmod", "mod": "fmod"}
_CALL = re.compile(r"(\w+)\s*\(")
_EITHER = r'|/\s*0\.0*f?(?![\w.])|#\s*include\s*"'  # a header of the author's may define anything
_SPELLINGS = {
    GIVEN_INF: re.compile(
        r"(?i:infinity|huge_val|(?<![a-z])(?:p|n|neg|pos)?inf(?![a-z])|0x[7f]f[8f]0{5})|Inf(?![a-z])"
        + r"|\b1e\+?[3-9]\d\d"  # as in 1e999, or 1e300 * 1e300
        + _EITHER
    ),
    GIVEN_NAN: re.compile(
        r"(?i:(?<![a-z])q?nanf?(?![a-z])|0x[7f]f(?:c0|f8|ffffff\b))|NaN" + _EITHER
    ),
}
_CHOICE = re.compile(r"\?|\bif\b|\bf?(?:min|max)f?\s*\(")
_COMPLEX = re.compile(r"cupy/complex/c(atrig|cosh|exp|log|pow|sinh|sqrt|tanh)f?\.h$")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_MACRO = re.compile(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)((?:.*\\\n)*.*)")
_TOOLKIT = re.compile(r"(?:cupy|cuda[^/]*|nvidia)/(?:.*/)?include/|/numba/")
# CuPy puts the expressions of a `ReductionKernel` into macros, whose calls would say nothing.
_CUPYS_MACRO = re.compile(r"\b_?(REDUCE|POST_MAP)\(")
_LONGEST_STATEMENT = 40  # lines
# In Python, a name that is imported as another or set outside any function is like a macro.
_PYTHON_COMMENT = re.compile(r"#[^\n]*")
_ALIAS = re.compile(r"(?m)\b([\w.]+) as (\w+)|^(\w+)(?::[^=\n]*| *)= *([-\w.]+(?:\([^()]*\))?) *$")
# Numba makes products of a power with a small literal exponent, and calls a function for others.
_PYTHON_OPERATORS = {"pow": re.compile(r"\*\*(?! *\d\d?(?![\w.]))"), "fmod": re.compile("%|//")}
_OWN_GUARD = re.compile(r"\b(?:and|or|else)\b|\b(?:if|elif|while)\b.*: *[^\s\]]")


class Statement(NamedTuple):
    functions: tuple[str, ...]  # the math functions that it calls
    divides: bool  # or takes a root
    specials: frozenset[int]  # `GIVEN_NAN` and `GIVEN_INF`, if it names such a value
    chooses: bool  # between values, one of which could be a NaN or an Inf that is named elsewhere


class Source:
    """The files behind some PTX. `texts` has those that are not on disk, by their last names."""

    def __init__(
        self, texts: Mapping[str, str], options: str = "", is_python: bool = False
    ) -> None:
        self._texts, self._options, self._is_python = texts, options, is_python
        self.statement = functools.cache(self._statement)
        self._lines = functools.cache(self._read_lines)
        self._macros = functools.cache(self._read_macros)
        self._specials = functools.cache(self._read_specials)

    def is_on_disk(self, path: str) -> bool:
        return path.rpartition("/")[2] not in self._texts

    def _read_lines(self, path: str) -> list[str]:
        if self.is_on_disk(path):
            return [line.rstrip("\n") for line in linecache.getlines(path)]
        return self._texts[path.rpartition("/")[2]].split("\n")

    def _code(self, text: str) -> str:
        """Some of a file's text, less its comments."""
        return (_PYTHON_COMMENT if self._is_python else _COMMENT).sub("", text)

    def _read_macros(self, path: str) -> dict[str, tuple[int, str]]:
        """Each macro's line and definition, by its name."""
        text = "\n".join(self._lines(path))
        if self._is_python:
            aliases = _ALIAS.findall(self._code(text))
            return {b or name: (0, a or value) for a, b, name, value in aliases}
        macros = {
            name: (0, value) for name, value in re.findall(r"-D\s*(\w+)=(\S+)", self._options)
        }
        found = _MACRO.finditer(text)
        return macros | {m[1]: (text.count("\n", 0, m.start()) + 1, m[2]) for m in found}

    def _read_specials(self, path: str) -> frozenset[int]:
        return _specials_in(self._code("\n".join(self._lines(path))) + self._options)

    def specials_near(self, place: Place | None) -> frozenset[int]:
        """The NaN and the Inf, if they are named anywhere that could reach a place."""
        paths = list(self._texts)
        while place is not None:
            paths.append(place.path)
            place = place.caller
        return frozenset[int]().union(*map(self._specials, paths))

    def complex_function(self, place: Place) -> Place | None:
        """One place for all of a complex math function of CuPy's, if this place is inside one."""
        chain = [place]
        while chain[-1].caller is not None:
            chain.append(chain[-1].caller)
        inside = [each for each in chain if _COMPLEX.search(each.path)]
        return Place(inside[-1].path, 1, 0, inside[-1].caller) if inside else None

    def _statement(self, place: Place) -> Statement:
        if header := _COMPLEX.search(place.path):
            name = "an inverse trigonometric function" if header[1] == "atrig" else header[1]
            return Statement((name,), False, frozenset(), False)
        lines = self._lines(place.path)
        if place.is_exact and self._is_python:  # each line of a statement has its own place
            text = self._expanded(self._python_line(place), place.path)
        elif place.is_exact:  # the compiler gives all the statements on a line one place
            following = "\n".join(lines[place.line - 1 :][:_LONGEST_STATEMENT])
            text, _, rest = _COMMENT.sub("", following).partition("\n")
            if not text.rstrip().endswith((";", "{", "}")):
                text += " " + re.split(r";|\)\s*\{", rest)[0]
            text = self._expanded(text, place.path)
        else:  # it may be any of the file's
            text = self._code("\n".join(lines))
        names = [_FUNCTIONS[name] for name in _CALL.findall(text) if name in _FUNCTIONS]
        if self._is_python:
            names += [name for name, sign in _PYTHON_OPERATORS.items() if sign.search(text)]
        divides, chooses = "/" in text or "sqrt" in text, bool(_CHOICE.search(text))
        return Statement(tuple(dict.fromkeys(names)), divides, _specials_in(text), chooses)

    def _python_line(self, place: Place) -> str:
        return self._code("".join(self._lines(place.path)[place.line - 1 : place.line]))

    def only_numba_guards(self, place: Place) -> bool:
        """Whether a test of a divisor on this line must be Numba's, and not the author's."""
        is_python = self._is_python and place.is_exact and not _TOOLKIT.search(place.path)
        line = self._python_line(place) if is_python else ""
        return bool(re.search("%|//|divmod", line)) and not _OWN_GUARD.search(line)

    def _expanded(self, text: str, path: str) -> str:
        """A statement, followed by the definitions of the macros that it uses."""
        unused = dict(self._macros(path))
        while used := [word for word in dict.fromkeys(re.findall(r"\w+", text)) if word in unused]:
            text = " ".join([text, *[f"{unused.pop(word)[1]} (" for word in used]])
        return text

    def shown(self, place: Place) -> tuple[str, int, str]:
        """The path, line and text to show for a place: the innermost outside CUDA's own headers.

        The text is empty if the line is only near the right one.
        """
        is_exact = place.is_exact
        while place.caller and self.is_on_disk(place.path) and _TOOLKIT.search(place.path):
            place = place.caller
        line, lines = place.line, self._lines(place.path)
        if call := _CUPYS_MACRO.search("".join(lines[line - 1 : line])):
            line = self._macros(place.path).get(call[1], (line, ""))[0]
        return place.path, line, "".join(lines[line - 1 : line]).strip() * is_exact


def _specials_in(text: str) -> frozenset[int]:
    return frozenset(level for level, spelling in _SPELLINGS.items() if spelling.search(text))


def values_named_in(text: str) -> list[float]:
    """A NaN and an Inf, each if a source may mean one."""
    return [math.nan if level == GIVEN_NAN else math.inf for level in _specials_in(text)]
