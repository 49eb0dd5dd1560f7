"""Pass results on to Cytoscape and to AnnData."""

from gpudiff.handoff.anndata import annotate
from gpudiff.handoff.graphml import write_graphml

__all__ = ["annotate", "write_graphml"]
