"""Finds in the source the calls that may discard a faulty value before anything has read it.

Only straight-line code counts, and only steps that keep a NaN or an Inf in its place. Whether a
cleaner has in fact removed the values is then seen from what it gives.
"""

import ast
import functools
from collections.abc import Iterator
from typing import NamedTuple

from safearray._status.collector import with_collector_paused
from safearray._status.fault import Span
from safearray._status.source import lines_of

_REPLACING = {"nan_to_num", "fill_diagonal", "putmask", "place", "copyto"}  # they clean operand 0
_REPLACING_METHODS = {"fillna", "replace", "dropna", "where", "mask"}  # of a DataFrame or Series
CLEANING_WORDS = {"where", *_REPLACING, *_REPLACING_METHODS}
_TESTS = {"isnan", "isinf", "isfinite", "isneginf", "isposinf", "isna", "isnull", "notna"}
_DESCRIBING = {"shape", "dtype", "size", "ndim"}
_KEEPING = {"abs", "absolute", "sqrt", "square", "log", "log2", "log10", "log1p", "sin", "cos"}
_TOTALS = {"sum", "mean"}
_RISKY = {"divide", "true_divide", "reciprocal", "power", "exp", "sqrt", "arccos", "arcsin"}
_SCOPES = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Module
_FARTHEST = 8  # statements between a fault and its cleaner


class Cleaner(NamedTuple):
    """A call or an assignment that may remove a fault's NaN or Inf, such as `nan_to_num`."""

    span: Span  # that of the call, or of the assignment's target
    branch: int | None  # for `where`, which of its arguments has the faulty values
    is_direct: bool  # no step between can have turned an Inf into a NaN
    is_kept: bool  # its result shows in what its statement stores or returns


def _span_of(node: ast.expr | ast.stmt) -> Span:
    return Span(node.lineno, node.end_lineno or 0, node.col_offset, node.end_col_offset or 0)


def _name_called(node: ast.AST | None) -> str:
    function = node.func if isinstance(node, ast.Call) else None
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def _root_of(node: ast.AST) -> str:
    """The variable behind a name, an attribute or a table's column, or "" for any other node."""
    while isinstance(node, ast.Attribute) or (
        isinstance(node, ast.Subscript) and isinstance(getattr(node.slice, "value", 0), str)
    ):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


class _Source:
    def __init__(self, text: str) -> None:
        self._tree = ast.parse(text)
        self._parents = {
            child: node for node in ast.walk(self._tree) for child in ast.iter_child_nodes(node)
        }
        operations = ast.BinOp, ast.Call, ast.AugAssign
        self._operations = [node for node in self._parents if isinstance(node, operations)]

    def operation_at(self, span: Span) -> ast.expr | ast.stmt | None:
        """The operation at a span. A method call may be placed at its name, so its end decides."""
        for node in self._operations:
            found = _span_of(node)
            is_method = isinstance(node, ast.Call) and found.line < span.line
            if found == span or (is_method and found[1::2] == span[1::2]):
                return node
        return None

    def cleaning_lines(self) -> set[int]:
        """The lines that clean up after an operation that can fault on ordinary numbers."""
        return {
            cleaner.span.line
            for node in self._operations
            if isinstance(getattr(node, "op", None), ast.Div | ast.Pow)
            or _name_called(node) in _RISKY
            or _name_called(node).startswith("log")
            for cleaner in self.cleaners_of(node)
        }

    def cleaners_of(self, node: ast.expr | ast.stmt) -> list[Cleaner]:
        cleaners: list[Cleaner] = []
        top, is_direct = self._follow(node, True, cleaners)
        statement = top if isinstance(top, ast.AugAssign) else self._parents[top]
        target = self._target_of(statement, top)
        if target is not None and isinstance(statement, ast.stmt):
            cleaners += self._cleaners_after(statement, target, is_direct)
        return cleaners

    def _target_of(self, statement: ast.AST, value: ast.AST) -> ast.expr | None:
        if isinstance(statement, ast.AugAssign):
            keeps = statement is value or isinstance(statement.op, ast.Add | ast.Sub | ast.Mult)
            targets: list[ast.expr] = [statement.target] * keeps
        else:
            targets = statement.targets if isinstance(statement, ast.Assign) else []
        return targets[0] if len(targets) == 1 and _root_of(targets[0]) else None

    def _keeping(self, node: ast.AST) -> ast.AST | None:
        """The operation that takes the node's value, if it keeps each special in its place."""
        parent = self._parents[node]
        if isinstance(parent, ast.BinOp):
            is_first = node is parent.left and isinstance(parent.op, ast.Div)
            exponent = getattr(parent.right, "value", 0) if isinstance(parent.op, ast.Pow) else 0
            is_raised = isinstance(exponent, int | float) and exponent > 0
            keeps = is_first or is_raised or isinstance(parent.op, ast.Add | ast.Sub | ast.Mult)
        elif isinstance(parent, ast.Call):
            keeps = parent.args == [node] and _name_called(parent) in _KEEPING
        else:
            keeps = isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.USub | ast.UAdd)
        return parent if keeps else None

    def _cleaning(self, node: ast.AST) -> tuple[ast.Call, int | None] | None:
        """The cleaning call that takes the node's value, and which branch of `where` that is."""
        parent = self._parents[node]
        if isinstance(parent, ast.Attribute) and parent.attr in _REPLACING_METHODS:
            call = self._parents[parent]
            return (call, None) if isinstance(call, ast.Call) and call.func is parent else None
        if not isinstance(parent, ast.Call):
            return None
        if _name_called(parent) == "where" and len(parent.args) == 3 and node in parent.args[1:]:
            return parent, parent.args.index(node)
        is_replaced = _name_called(parent) in _REPLACING and node in parent.args[:1]
        return (parent, None) if is_replaced else None

    def _follow(self, node: ast.AST, is_direct: bool, found: list[Cleaner]) -> tuple[ast.AST, bool]:
        """Follow a value up through its expression, and add the cleaners that it meets to `found`.

        Returns the last node that may still hold the value, and the new `is_direct`.
        """
        while not isinstance(node, ast.stmt):
            if (cleaning := self._cleaning(node)) is not None:
                node, branch = cleaning
                found.append(Cleaner(_span_of(node), branch, is_direct, self._is_kept(node)))
            elif (parent := self._keeping(node)) is not None:
                node, is_direct = parent, False
            else:
                break
        return node, is_direct

    def _is_kept(self, node: ast.AST) -> bool:
        while not isinstance(parent := self._parents[node], ast.stmt):
            is_total = _name_called(parent) in _TOTALS or getattr(parent, "attr", "") in _TOTALS
            if not is_total and self._keeping(node) is None:
                return False
            node = parent
        return isinstance(parent, ast.Assign | ast.AugAssign | ast.Return)

    def _following(self, statement: ast.stmt) -> Iterator[ast.stmt]:
        parent = self._parents[statement]
        for block in getattr(parent, "body", []), getattr(parent, "orelse", []):
            if statement in block:
                yield from block[block.index(statement) + 1 :]
        if isinstance(parent, ast.With):
            yield from self._following(parent)

    def _uses(self, node: ast.AST, target: ast.expr) -> list[ast.AST]:
        """The places in `node` that read the target, or an object that the target is part of."""
        text, uses = ast.unparse(target), []
        for each in ast.walk(node):
            if isinstance(each, ast.Name) and each.id == _root_of(target):
                use: ast.expr = each
                while ast.unparse(use) != text and _root_of(outer := self._parents[use]):
                    use = outer  # type: ignore[assignment]
                is_method = isinstance(self._parents[use], ast.Call) and use is not each
                if text.startswith(ast.unparse(use)) or is_method:
                    uses.append(use)
        return [use for use in uses if not isinstance(getattr(use, "ctx"), ast.Store)]  # noqa: B009

    def _only_tests(self, use: ast.AST) -> bool:
        parent = self._parents[use]
        return _name_called(parent) in _TESTS or getattr(parent, "attr", "") in _TESTS | _DESCRIBING

    def _cleaners_after(self, first: ast.stmt, target: ast.expr, is_direct: bool) -> list[Cleaner]:
        """The cleaners of `target` in the statements after `first`, until something reads it."""
        cleaners: list[Cleaner] = []
        text, is_updated = ast.unparse(target), isinstance(first, ast.AugAssign)
        # Other variables, and other functions, may hold the same array.
        is_shared = is_updated or not isinstance(target, ast.Name)
        is_local = not is_shared and self._is_local(first, text)
        for _, statement in zip(range(_FARTHEST), self._following(first), strict=False):
            if not isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.Return):
                break
            named = self._uses(statement, target)
            uses = [use for use in named if not self._only_tests(use)]
            calls = {_name_called(each) for each in ast.walk(statement)} - {"", *_TESTS}
            if not uses:
                if (is_shared and not named) or (calls and not is_local):
                    break
                continue
            if len(uses) > 1 or ast.unparse(uses[0]) != text:
                break
            item = self._parents[uses[0]]
            if isinstance(statement, ast.Assign) and statement.targets == [item]:
                cleaners.append(Cleaner(_span_of(statement.targets[0]), None, is_direct, True))
                continue
            found: list[Cleaner] = []
            top, is_direct = self._follow(uses[0], is_direct, found)
            rebound = self._target_of(statement, top) if self._parents[top] is statement else None
            if found and isinstance(statement, ast.Expr) and self._is_in_place(statement.value):
                cleaners += [each._replace(is_kept=True) for each in found]
            elif is_updated:  # a clean copy leaves the array itself as it is
                break
            elif rebound is not None and ast.unparse(rebound) == text:
                cleaners += found
            else:
                return cleaners + found * self._is_dead_after(first, statement, target)
        return cleaners

    def _scope_of(self, node: ast.AST) -> ast.AST:
        while not isinstance(node, _SCOPES):
            node = self._parents[node]
        return node

    def _is_local(self, statement: ast.stmt, name: str) -> bool:
        """Whether no other function can read the variable."""
        scope = self._scope_of(statement)
        for each in ast.walk(scope):
            if isinstance(each, ast.Global | ast.Nonlocal) and name in each.names:
                return False
            if isinstance(each, ast.Name) and each.id == name and self._scope_of(each) is not scope:
                return False
        return True

    def _is_in_place(self, call: ast.expr) -> bool:
        options = {
            each.arg: getattr(each.value, "value", None) for each in getattr(call, "keywords", ())
        }
        if _name_called(call) == "nan_to_num":
            return options.get("copy") is False
        return _name_called(call) in _REPLACING or options.get("inplace") is True

    def _is_dead_after(self, first: ast.stmt, last: ast.stmt, target: ast.expr) -> bool:
        """Whether only the statements from `first` to `last` read the uncleaned variable."""
        if not isinstance(target, ast.Name) or not self._is_local(first, target.id):
            return False
        scope = self._scope_of(first)
        lines = range(first.lineno, (last.end_lineno or 0) + 1)
        return all(getattr(use, "lineno", 0) in lines for use in self._uses(scope, target))


@functools.lru_cache(16)
def _parsed(text: str) -> _Source | None:
    try:
        return with_collector_paused(_Source, text)
    except (RecursionError, SyntaxError, ValueError):
        return None


def _source_of(filename: str) -> _Source | None:
    return _parsed("".join(lines_of(filename)))


def cleaners_at(filename: str, span: Span | None) -> list[Cleaner]:
    """The cleaners that the result of one operation passes through, in order."""
    source = _source_of(filename) if span else None
    node = source.operation_at(span) if source and span else None
    return source.cleaners_of(node) if source and node else []


@functools.lru_cache(256)
def _cleaning_lines(text: str) -> set[int] | None:
    source = _parsed.__wrapped__(text)  # its tree is not kept
    return None if source is None else source.cleaning_lines()


def has_cleaner(filename: str, lines: range, definition: range | None) -> bool:
    """Whether some lines clean up. `definition` has the lines of their function, if any.

    No value is followed out of its function, so the rest of a long file need not be parsed.
    """
    rows, found = lines_of(filename), None
    if definition and (text := "".join(rows[definition.start - 1 : definition.stop - 1])):
        heading = "if True:" * text[0].isspace()
        found = _cleaning_lines(heading + "\n" * (definition.start - 1) + text)
    if found is None:  # a closing bracket may lie below the function's last instruction
        found = _cleaning_lines("".join(rows))
    return found is not None and not found.isdisjoint(lines)
