"""The pair pass: what it takes, and the portable code that defines it.

A block of pairs goes tile by tile from matrix products to bins, so no pair matrix is stored.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, Namespace, look_up, spans

TILE_MULTIPLE = 384
"""Blocks start at multiples of this, and CPU tiles divide it."""


class BinFormula(Protocol):
    """Plain arithmetic from a pair's products to its int32 bin. It must be hashable."""

    def __call__(
        self,
        xp: Namespace,
        products: Sequence[Array],
        row_terms: Sequence[Array],
        column_terms: Sequence[Array],
        constants: Sequence[Array],
    ) -> Array: ...

    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class PairBlock:
    """Rows x columns of pairs. Product p is ``lefts[p] @ rights[p].T``. All is float32."""

    formula: BinFormula
    lefts: Sequence[Array]
    rights: Sequence[Array]
    row_terms: Array
    """(terms, rows): values that belong to one feature."""
    column_terms: Array
    constants: Array
    upper: bool
    """Whether rows and columns are the same features, so that only row < column counts."""
    masks: Sequence[tuple[bool, bool]] = ()
    """A hint for each product: whether its left and its right factor hold only 0 and 1."""

    def tiles(self, height: int, width: int) -> Iterator[tuple[slice, slice]]:
        """Cover the block's pairs with tiles."""
        for rows in spans(self.row_terms.shape[1], height):
            start = rows.start if self.upper else 0
            for columns in spans(self.column_terms.shape[1], width, start):
                yield rows, columns

    def bins(self, products: Sequence[Array], row_terms: Array, column_terms: Array) -> Array:
        """Apply the formula to arrays that broadcast together."""
        xp = array_namespace(self.constants)
        terms = (xp.unstack(x) for x in (row_terms, column_terms, self.constants))
        return self.formula(xp, products, *terms)


@dataclass(frozen=True)
class PairBatch:
    """A block of the same shape under each of some labellings, each on its own features.

    It is a `PairBlock` whose every array has a first axis of labellings.
    """

    formula: BinFormula
    lefts: Sequence[Array]
    rights: Sequence[Array]
    row_terms: Array
    column_terms: Array
    constants: Array
    upper: bool
    masks: Sequence[tuple[bool, bool]] = ()

    def blocks(self) -> Iterator[PairBlock]:
        """Take the labellings one by one."""
        for i in range(self.constants.shape[0]):
            yield PairBlock(
                self.formula,
                [x[i, ...] for x in self.lefts],
                [x[i, ...] for x in self.rights],
                self.row_terms[i, ...],
                self.column_terms[i, ...],
                self.constants[i, ...],
                self.upper,
                self.masks,
            )


class Hits(NamedTuple):
    """Some of a block's pairs."""

    rows: Array
    columns: Array
    bins: Array
    products: Array
    """(products, pairs)."""


def pick(block: PairBlock, wanted: Array, side: int) -> Iterator[Hits]:
    """Yield the pairs whose bin is wanted, a tile at a time."""
    xp = array_namespace(wanted)
    for rows, columns in block.tiles(side, side):
        products, bins = tile_bins(block, rows, columns)
        width = columns.stop - columns.start
        found = xp.nonzero(look_up(wanted, bins))[0]
        yield Hits(
            found // width + rows.start,
            found % width + columns.start,
            look_up(bins, found),
            xp.stack([look_up(xp.reshape(product, (-1,)), found) for product in products]),
        )


def tile_bins(block: PairBlock, rows: slice, columns: slice) -> tuple[list[Array], Array]:
    """Return a tile's products and its flattened bins. Bin 0 takes what is not a pair."""
    xp = array_namespace(block.constants)
    factors = zip(block.lefts, block.rights, strict=True)
    products = [left[rows, :] @ right[columns, :].T for left, right in factors]
    bins = block.bins(
        products, block.row_terms[:, rows, None], block.column_terms[:, None, columns]
    )
    if block.upper and rows.stop > columns.start:
        bins = xp.triu(bins, k=rows.start - columns.start + 1)
    return products, xp.reshape(bins, (-1,))
