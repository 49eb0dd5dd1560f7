"""Plots of results. Each takes a result and an optional ``ax``, and returns the axes it drew on."""

from gpudiff.plots.correlation import (
    class_matrix,
    correlation_density,
    pair_scatter,
    triangle_heatmap,
)
from gpudiff.plots.distributions import cdfs, densities, null_distribution
from gpudiff.plots.expression import (
    leaders_heatmap,
    observed_vs_null,
    pvalue_histogram,
    score_vs_difference,
)
from gpudiff.plots.hubs import hub_network
from gpudiff.plots.modules import module_heatmap, module_network
from gpudiff.plots.volcanoes import volcano

__all__ = [
    "cdfs",
    "class_matrix",
    "correlation_density",
    "densities",
    "hub_network",
    "leaders_heatmap",
    "module_heatmap",
    "module_network",
    "null_distribution",
    "observed_vs_null",
    "pair_scatter",
    "pvalue_histogram",
    "score_vs_difference",
    "triangle_heatmap",
    "volcano",
]
