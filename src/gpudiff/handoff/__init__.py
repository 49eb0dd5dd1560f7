"""Pass results on to Cytoscape and to AnnData and scanpy."""

from gpudiff.handoff.anndata import annotate
from gpudiff.handoff.graphml import write_graphml
from gpudiff.handoff.scanpy import to_scanpy

__all__ = ["annotate", "to_scanpy", "write_graphml"]
