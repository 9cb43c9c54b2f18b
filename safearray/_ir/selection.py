"""The cells that an index picks, in the one form that both backends gather and scatter."""

from typing import NamedTuple

from safearray._ir.dtypes import Raw, Shape


class Cells(NamedTuple):
    """Maps a view's coordinates to flat C-order positions in the array that the user indexed."""

    shape: Shape
    offset: int
    strides: tuple[int, ...]


class Selection(NamedTuple):
    """``view[:, ..., :, *indices]``, with `axis` full slices before the index arrays.

    With a `mask` there are no index arrays, and the selection is the elements of `view` where
    the mask, which broadcasts against it, is true.
    """

    view: Raw
    axis: int
    indices: tuple[Raw, ...]
    index_shape: Shape  # what the index arrays broadcast to
    cells: Cells
    mask: Raw | None = None

    @property
    def indexed(self) -> slice:
        """The axes of `view` that the index arrays run along."""
        return slice(self.axis, self.axis + len(self.indices))

    @property
    def shape(self) -> Shape:
        view: Shape = self.view.shape
        return view[: self.axis] + self.index_shape + view[self.indexed.stop :]
