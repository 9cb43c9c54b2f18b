"""Spells a module of typed Python in Cython, line for line, so that the two cannot differ.

- A class whose first base, if any, is another such class becomes an extension type, unless it has a
  decorator other than `final` and those of `_native.py`. Its annotations are its fields.
- A function or method is called in C, unless it needs something that only Python's calls have.
- Annotations that name such a class, a builtin container, `bool` or a type of `_native.py` become
  C types. As in mypy, a value may be None only where its annotation says so.
- Imported names, private ones and those marked `Final` become C variables, so patching them in a
  module's namespace has no effect.
- C code keeps no object alive for a call of its own method, so take a field that may be replaced
  into a local first. Nor does it limit recursion: see `_core/nesting.py`.
"""

import ast
from collections.abc import Iterator
from typing import NamedTuple

_NATIVE = "safearray._native"
_UNCHECKED, _INLINE = "unchecked", "inline"
_SCALARS = {"bool": "bint", "Size": "Size", "Words": "Words"}
_CONTAINERS = {"list": "list", "dict": "dict", "tuple": "tuple", "Shape": "tuple"}
_NEEDS_CLOSURE = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp, ast.Yield, ast.YieldFrom)
_DECORATORS = {
    "final": "cython.final",
    "acyclic": "cython.no_gc",
    "pooled": "cython.freelist(32)",
    "python_methods": "cython.binding(True)",
}


class Translation(NamedTuple):
    pyx: str
    pxd: str


class Module:
    def __init__(self, name: str, text: str, compiled: dict[str, "Module"]) -> None:
        """`compiled` is to hold every compiled module, by name, before any is translated."""
        self.name, self._text, self._compiled = name, text, compiled
        self._tree = ast.parse(text)
        self._definitions = {
            name: node for node in self._tree.body for name in _defined_names(node)
        }

    def translate(self) -> Translation:
        self._edits: list[tuple[int, int, int, int, str]] = []
        imports = ["cimport cython", f"from {_NATIVE} cimport Size"]
        types: list[str] = []
        rest: list[str] = []
        variables: list[str] = []
        inlined: list[str] = []
        docstring, *body = self._tree.body
        self._replace(docstring, "cimport cython")
        for node in body:
            if isinstance(node, ast.ImportFrom) and node.module == "__future__":
                self._replace(node, "")
            elif isinstance(node, ast.ImportFrom):
                imports += self._import(node)
            elif isinstance(node, ast.ClassDef) and self._is_extension_type(node.name):
                types += self._class(node)
            elif isinstance(node, ast.FunctionDef) and _INLINE in _decorators(node):
                variables.append(node.name)
                inlined += self._inline(node)
            elif isinstance(node, ast.FunctionDef):
                rest += self._function(node, "", _is_called_in_c(node))
            elif isinstance(node, ast.AnnAssign) and node.value:
                self._replace(node, f"{ast.unparse(node.target)} = {ast.unparse(node.value)}")
        for name in self._definitions:
            if (kind := self._variable_type(name)) is not None:
                variables.append(name)
                rest.append(f"cdef {kind} {name}")
        exports = "".join(f"globals()[{name!r}] = {name}\n" for name in variables)
        return Translation(
            self._edited() + exports, "\n".join([*imports, *types, *rest, *inlined, ""])
        )

    def _source_of(self, name: str) -> "Module | None":
        node = self._definitions.get(name)
        return self._compiled.get(node.module or "") if isinstance(node, ast.ImportFrom) else None

    def _is_extension_type(self, name: str) -> bool:
        if source := self._source_of(name):
            return source._is_extension_type(name)
        node = self._definitions.get(name)
        return (
            isinstance(node, ast.ClassDef)
            and _decorators(node) <= _DECORATORS.keys()
            and all(self._is_extension_type(ast.unparse(base)) for base in node.bases[:1])
        )

    def _is_declared(self, name: str) -> bool:
        """Whether it is a type or a function that C code reaches directly."""
        node = self._definitions.get(name)
        if isinstance(node, ast.ImportFrom):
            source = self._source_of(name)
            return node.module == _NATIVE or (source is not None and source._is_declared(name))
        if isinstance(node, ast.FunctionDef):
            return _is_called_in_c(node)
        return self._is_extension_type(name)

    def _variable_type(self, name: str) -> str | None:
        """The C type of a module's variable, or None if it stays in the namespace."""
        node = self._definitions[name]
        if self._is_declared(name) or isinstance(node, ast.FunctionDef | ast.ClassDef):
            return None
        if isinstance(node, ast.ImportFrom):
            source = self._source_of(name)
            kind = source and source._variable_type(name)
            return kind if kind and (kind == "Size" or self._is_extension_type(kind)) else "object"
        annotation = getattr(node, "annotation", None)
        if isinstance(annotation, ast.Subscript) and ast.unparse(annotation.value) == "Final":
            return self._c_type(annotation.slice)
        return self._c_type(annotation) if name.startswith("_") else None

    def _c_type(self, annotation: ast.expr | None) -> str:
        match annotation:
            case ast.BinOp(left=kind, right=ast.Constant(value=None)):
                found = self._c_type(kind)
                return "object" if found in _SCALARS.values() else found
            case ast.Subscript(value=kind):
                return self._c_type(kind)
            case ast.Name(id=name) if self._is_extension_type(name):
                return name
            case ast.Name(id=name):
                return (_SCALARS | _CONTAINERS).get(name, "object")
        return "object"

    def _hint(self, annotation: ast.expr) -> str:
        """For a local variable, or an argument that Python code passes."""
        kind = self._c_type(annotation)
        if kind in _SCALARS.values():
            return "cython.bint" if kind == "bint" else kind
        return kind if kind == "object" else f"{kind} | None"

    def _import(self, node: ast.ImportFrom) -> Iterator[str]:
        declared = [alias.name for alias in node.names if self._is_declared(alias.name)]
        kept = [alias for alias in node.names if alias.name not in declared]
        statements = [ast.unparse(ast.ImportFrom(node.module, kept, 0))] if kept else []
        for name in declared:
            if name not in (*_DECORATORS, "Size", _UNCHECKED, _INLINE):
                yield f"from {node.module} cimport {name}"
            if node.module != _NATIVE and not self._is_extension_type(name):
                # Cython looks there for a function that is passed on, or called with gaps.
                module = f"__import__({node.module!r}, fromlist=['_'])"
                statements.append(f"globals()[{name!r}] = {module}.{name}")
        self._replace(node, "; ".join(statements))

    def _class(self, node: ast.ClassDef) -> Iterator[str]:
        directives = dict(_DECORATORS)
        if node.bases:  # Cython would take the methods that it overrides for final ones
            directives["final"] = directives["python_methods"]
        for decorator in node.decorator_list:
            self._replace(decorator, directives[ast.unparse(decorator)])
        self._edits.append((node.lineno, 0, node.lineno, 0, "cdef "))
        yield from ["@cython.final"] * ("final" in _decorators(node) and not node.bases)
        yield from ["@cython.no_gc"] * ("acyclic" in _decorators(node))
        yield f"cdef class {node.name}({ast.unparse(node.bases[0]) if node.bases else 'object'}):"
        members = []
        for member in node.body:
            if isinstance(member, ast.AnnAssign):
                self._replace(member, "pass")
                name, kind = ast.unparse(member.target), self._c_type(member.annotation)
                visible = kind != "Words" and name != "__weakref__"
                members.append(f"cdef {'public ' * visible}{kind} {name}")
            elif isinstance(member, ast.FunctionDef):
                in_c = _is_called_in_c(member) and "python_methods" not in _decorators(node)
                members += self._function(member, node.name, in_c)
            elif "__slots__" in _defined_names(member):
                self._replace(member, "pass")
        yield from (f"    {member}" for member in members or ["pass"])

    def _function(self, node: ast.FunctionDef, owner: str, in_c: bool) -> Iterator[str]:
        for inner in ast.walk(node):
            if isinstance(inner, ast.AnnAssign):
                self._replace(inner.annotation, self._hint(inner.annotation))
            elif isinstance(inner, ast.Call) and ast.unparse(inner.func) == _UNCHECKED:
                self._replace(
                    inner, f"(<{ast.unparse(inner.args[0])}>({ast.unparse(inner.args[1])}))"
                )
            elif isinstance(inner, ast.FunctionDef) and not in_c:
                self._type_for_python(inner)
        if in_c:
            keyword = "cdef" if node.name.startswith("_") else "cpdef"
            start = f"{keyword} {self._c_type(node.returns)} {node.name}("
            self._replace_header(node, start + self._parameters(node.args, owner, False))
            yield f"{start}{self._parameters(node.args, owner, True)})"

    def _inline(self, node: ast.FunctionDef) -> list[str]:
        """Move a function to the declarations, from which every module compiles its own."""
        edits, self._edits = self._edits, []
        list(self._function(node, "", True))
        lines = self._edited().splitlines()[node.lineno - 1 : node.end_lineno]
        self._edits = edits
        self._replace(node, "")
        self._edits.append((node.lineno - 1, 0, node.lineno - 1, len(f"@{_INLINE}"), ""))
        return [lines[0].replace("cpdef", "cdef inline", 1), *lines[1:]]

    def _type_for_python(self, node: ast.FunctionDef) -> None:
        arguments = node.args
        named = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
        for each in [*named, arguments.vararg, arguments.kwarg]:
            if each and each.annotation:
                self._replace(
                    each,
                    f"{each.arg}: {self._hint(each.annotation)}" if each in named else each.arg,
                )
        if node.returns:
            self._replace(node.returns, "object")

    def _parameters(self, arguments: ast.arguments, owner: str, declared: bool) -> str:
        defaults = ["=" + ("*" if declared else ast.unparse(each)) for each in arguments.defaults]
        defaults[:0] = [""] * (len(arguments.args) - len(defaults))
        return ", ".join(
            "self"
            if owner and not place
            else f"{self._c_type(each.annotation)} {each.arg}{default}"
            for place, (each, default) in enumerate(zip(arguments.args, defaults, strict=True))
        )

    def _replace_header(self, node: ast.FunctionDef, header: str) -> None:
        """`header` lacks its closing parenthesis, which goes on the line where the old one ends."""
        assert node.returns and node.returns.end_lineno and node.returns.end_col_offset
        end = node.returns.end_lineno, node.returns.end_col_offset
        padding = "\n" * (end[0] - node.lineno)
        self._edits.append((node.lineno, node.col_offset, *end, f"{header}{padding})"))

    def _replace(self, node: ast.expr | ast.stmt | ast.arg, text: str) -> None:
        assert node.end_lineno and node.end_col_offset
        text += "\n" * (node.end_lineno - node.lineno)
        self._edits.append(
            (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset, text)
        )

    def _edited(self) -> str:
        lines = self._text.encode().splitlines(keepends=True)  # columns count bytes
        for first, start, last, end, text in sorted(self._edits, reverse=True):
            replaced = lines[first - 1][:start] + text.encode() + lines[last - 1][end:]
            lines[first - 1 : last] = replaced.splitlines(keepends=True)
        return b"".join(lines).decode()


def _defined_names(node: ast.stmt) -> list[str]:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.ImportFrom(module=module, names=names) if module != "__future__":
            return [alias.asname or alias.name for alias in names]
        case ast.AnnAssign(target=target) | ast.Assign(targets=[target]):
            return [each.id for each in ast.walk(target) if _is_assigned(each)]  # type: ignore[attr-defined]
    return []


def _is_assigned(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)


def _decorators(node: ast.ClassDef | ast.FunctionDef) -> set[str]:
    return set(map(ast.unparse, node.decorator_list))


def _is_called_in_c(node: ast.FunctionDef) -> bool:
    arguments = node.args
    return not (
        _decorators(node) - {_INLINE}
        or node.name.startswith("__")
        or any((arguments.posonlyargs, arguments.vararg, arguments.kwonlyargs, arguments.kwarg))
        or any(isinstance(each, _NEEDS_CLOSURE) for part in node.body for each in ast.walk(part))
    )
