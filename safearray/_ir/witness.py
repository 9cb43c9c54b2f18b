"""Which elements of an input lie behind each element of a library's result."""

from typing import final

from safearray._ir.dtypes import View
from safearray._native import Size, acyclic


@final
@acyclic
class Witness:
    """The last `depth` axes of the view make up a *line*: all that is behind one result.

    The other axes broadcast to the result's shape. With an `axis`, counted from the result's end,
    the view covers only a stretch of that one, which begins at `start`.
    """

    view: View
    depth: Size
    axis: Size
    start: Size

    def __init__(self, view: View, depth: Size, axis: Size = 0, start: Size = 0) -> None:
        self.view, self.depth, self.axis, self.start = view, depth, axis, start
