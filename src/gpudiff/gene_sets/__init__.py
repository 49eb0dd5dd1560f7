"""Which gene sets a result's features fall in."""

from gpudiff.gene_sets.enrichment import Enrichment, enrich
from gpudiff.modules.matching import GeneSets

__all__ = ["Enrichment", "GeneSets", "enrich"]
