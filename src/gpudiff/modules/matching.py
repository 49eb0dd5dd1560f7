"""Match gene sets to features, by name or through a map from features to genes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any, TypeAlias

import pandas as pd

from gpudiff.errors import InputError, some_of
from gpudiff.study.repeats import Repeats

GeneSets = Mapping[str, Iterable[Hashable]] | str | PathLike[str]
GeneMap: TypeAlias = "Mapping[Any, Any] | pd.Series[Any]"


@dataclass(frozen=True)
class Catalogue:
    """The sets, and the map if there is one, with every name as text."""

    sets: dict[str, set[str]]
    genes_of: dict[str, set[str]] | None

    @classmethod
    def read(cls, sets: GeneSets, mapping: "GeneMap | None", argument: str) -> "Catalogue":
        """Check the arguments. `argument` is what the caller calls the sets."""
        if isinstance(sets, str | PathLike):
            from gpudiff.io import read_gmt

            sets = read_gmt(sets)
        if not isinstance(sets, Mapping) or not sets:
            raise InputError(
                f"{argument} must be a GMT file, or a dict with a list of genes per set."
            )
        if odd := [k for k, x in sets.items() if isinstance(x, str) or not isinstance(x, Iterable)]:
            raise InputError(
                f"A gene set must be a list of genes, not one string or number: {some_of(odd)}."
            )
        named = {name: set(map(_text, genes)) for name, genes in sets.items()}
        return cls(named, None if mapping is None else _read_map(mapping))

    def match(self, features: Iterable[Hashable], repeats: Repeats) -> "Matched":
        """Find the genes of some features, which have distinct names."""
        features = list(features)
        places: dict[str, list[int]] = defaultdict(list)
        n_unmapped = 0
        for place, alias in enumerate(features):
            name = _text(repeats.name_of(alias))
            genes = {name} if self.genes_of is None else self.genes_of.get(name, set())
            n_unmapped += not genes
            for gene in genes:
                places[gene].append(place)
        if self.genes_of is not None and not places:
            raise InputError(
                f"No names match: the mapping gives genes for {some_of(self.genes_of)} and the "
                f"tested features are {some_of(features)}. It must map features to genes."
            )
        shared = {name: sorted(places.keys() & genes) for name, genes in self.sets.items()}
        if not any(shared.values()):
            listed = sorted(set().union(*self.sets.values()))
            raise InputError(
                f"No names match: the gene sets list {some_of(listed)} and the tested features are "
                f"{some_of(sorted(places))}. Use sets with the same kind of name (case counts), "
                "or give a mapping from features to genes."
            )
        found = {name: genes for name, genes in shared.items() if genes}
        return Matched(dict(sorted(places.items())), found, n_unmapped, len(shared) - len(found))


@dataclass(frozen=True)
class Matched:
    """Where a catalogue's genes are among some features."""

    places: dict[str, list[int]]
    """The features of every gene that has one, whether or not it is in a set."""
    sets: dict[str, list[str]]
    """Those genes of each set that has any."""
    n_unmapped: int
    n_empty: int

    def features_of(self, name: str) -> list[int]:
        """The features of a set's genes, in order."""
        return sorted({place for gene in self.sets[name] for place in self.places[gene]})


def _text(label: Any) -> str:
    # pandas reads a column of Entrez IDs that has gaps as floats.
    return str(int(label) if isinstance(label, float) and label.is_integer() else label).strip()


def _read_map(mapping: Any) -> dict[str, set[str]]:
    if not isinstance(mapping, Mapping | pd.Series):
        raise InputError(
            "mapping must be a dict or a Series from each feature to its gene, "
            f"not a {type(mapping).__name__}."
        )
    genes_of: dict[str, set[str]] = {}
    for feature, listed in pd.Series(mapping, dtype=object).explode().dropna().items():
        # Affymetrix annotates a probe that has no gene with "---".
        if genes := set(map(_text, _text(listed).split("///"))) - {"", "---"}:
            genes_of.setdefault(_text(feature), set()).update(genes)
    return genes_of
