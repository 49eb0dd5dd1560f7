"""The one interface of the pair methods. To add a method, subclass `Method` and list it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

from numpy.typing import NDArray

from gpudiff._core.arrays import Array
from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend
from gpudiff.correlation.pairs.formulas import Bins, Constants, Moments
from gpudiff.correlation.pairs.grid import Histogram, Integers

Columns = dict[str, NDArray[Any]]


class Evidence(NamedTuple):
    """What a method is fitted to."""

    histogram: Histogram
    """The real pairs, in the method's bins."""
    constants: Constants
    components: int
    backend: Backend


class Method(ABC):
    """A way to score pairs. The class sorts pairs into bins, and an instance scores the bins."""

    description: ClassVar[str]
    """Ends a report's sentence, "Pairs were scored by ..."."""
    measure: ClassVar[str | None] = None
    """The measure that it always uses, if any."""
    directed: ClassVar[bool] = False
    """Whether a pair's score depends on which feature comes first."""
    several_groups: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def bins_for(cls, constants: Constants) -> Bins:
        """Choose bins so narrow that each one's pairs can share a q-value."""

    @classmethod
    @abstractmethod
    def fit(cls, evidence: Evidence) -> Self:
        """Learn whatever the scores need from the real pairs."""

    @abstractmethod
    def scores(self, bins: Integers) -> Floats:
        """Score some bins. Higher is stronger."""

    @property
    @abstractmethod
    def null_bins(self) -> Bins:
        """Wider bins, few enough to be counted apart under each of thousands of labellings."""

    @abstractmethod
    def null_histogram(self, observed: Histogram) -> Histogram:
        """Count the real pairs in the null's bins."""

    @abstractmethod
    def null_scores(self) -> Floats:
        """Score all the null's bins, from bin 1."""

    def refitted_scores(
        self, counts: Array, scale: float, bins: Array, backend: Backend
    ) -> Array | None:
        """Score some of the null's bins under a fit to each labelling, if the method refits.

        `counts` is (labellings, null bins), in which a sampled pair counts `scale` times at most.
        Here it and `bins` leave out bin 0.
        """
        return None

    def stripped(self) -> Self:
        """The same, without any tables that only the null needed."""
        return self

    def columns(self, groups: Sequence[Moments], constants: Constants, bins: Integers) -> Columns:
        """Return any columns of the table that need the pairs themselves, and not just bins."""
        return {}
