"""What the report of `differential_correlation` shows."""

from typing import Any

from gpudiff import plots
from gpudiff.correlation import CorrelationResult
from gpudiff.correlation.edges import edges_at, listed_edges
from gpudiff.correlation.measures import MEASURES
from gpudiff.correlation.models.mixture import KINDS
from gpudiff.report.figures import SMALL, SQUARE, Picture, draw
from gpudiff.report.tables import page_table


def content(result: CorrelationResult) -> dict[str, Any]:
    """Return the variables of the page's template."""
    hubs, alpha = result.hubs, result.alpha
    pictures = {
        "correlation_density": draw(plots.correlation_density, SQUARE, result),
        "triangle_heatmap": draw(plots.triangle_heatmap, SQUARE, result),
        "class_matrix": result.model and draw(plots.class_matrix, SQUARE, result),
        "hub_network": _network(result),
    }
    return {
        "measure": MEASURES[result.record["arguments"]["correlation"]],
        "has_qvalues": result.record["permutations"] > 0
        or result.record["arguments"]["fdr"] == "posterior",
        "best": [
            (row, draw(plots.pair_scatter, SMALL, result, row["feature_a"], row["feature_b"]))
            for row in result.table.head(3).to_dict("records")
        ],
        "best_hubs": hubs.head(3).to_dict("records"),
        # Each pair is counted at both of its ends.
        "kinds": {kind: n // 2 for kind, n in hubs.filter(KINDS).sum().items() if n},
        "pictures": pictures,
        "table": page_table(result.table, alpha, 2_000_000),
        "hubs": page_table(hubs, alpha, 500_000),
        "skipped": page_table(result.skipped, alpha, 100_000),
    }


def _network(result: CorrelationResult) -> Picture | None:
    """Draw the largest hub from the table's pairs, since finding its others takes another pass."""
    for hub in result.hubs.head(1).to_dict("records"):
        if n_listed := len(edges_at([listed_edges(result)], hub["feature"], hub.get("matrix"))):
            return draw(plots.hub_network, SQUARE, result, None, min(n_listed, 30))
    return None
