"""Networks as GraphML, for Cytoscape and its like."""

import re
from collections import Counter
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from xml.sax.saxutils import escape

import pandas as pd

from gpudiff.correlation import CorrelationResult
from gpudiff.correlation.edges import all_edges
from gpudiff.errors import InputError, some_of
from gpudiff.io.export.atomic import Outputs

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ENTITIES = {'"': "&quot;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}
_TEXT_COLUMNS = ("name", "matrix", "pattern", "kind")
_MIXTURE_COLUMNS = ("posterior", "pattern", "kind")
_ENDS = ["feature_a", "feature_b"]


def write_graphml(result: CorrelationResult, path: str | PathLike[str]) -> None:
    """Write every significant pair as an undirected network, whatever `top` was.

    Nodes carry the columns of ``result.hubs``, with the feature as ``name``, and edges those of
    ``result.table``. A node's ID is its name or, if both matrices have a node of one name,
    ``data:name`` or ``other:name``. An old file stays whole if writing fails.

    Parameters
    ----------
    result : CorrelationResult
    path : path
        Cytoscape expects the extension .graphml.
    """
    if not isinstance(result, CorrelationResult):
        raise InputError("A network needs the result of differential_correlation.")
    path = Path(path)
    with (
        Outputs([path]) as outputs,
        outputs.stage(path) as draft,
        draft.open("w", encoding="utf-8") as file,
    ):
        file.writelines(_graphml_lines(result))


def _graphml_lines(result: CorrelationResult) -> Iterator[str]:
    ids = _node_ids(result.hubs)
    nodes = result.hubs.assign(feature=[str(name) for name in result.hubs["feature"]])
    nodes = nodes.rename(columns={"feature": "name"})
    home_of_b = "other" if "matrix" in nodes else "data"
    unused = [*_ENDS, *(_MIXTURE_COLUMNS if result.model is None else ())]
    attributes = [name for name in result.table.columns if name not in unused]

    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    yield from (_key("node", name, "int") for name in nodes.columns)
    yield from (_key("edge", name, "double") for name in attributes)
    yield '<graph edgedefault="undirected">\n'
    for node, data in zip(ids.values(), _data("node", nodes), strict=True):
        yield f'<node id="{node}">{data}</node>\n'
    for edges in all_edges(result):
        ends = (map(str, edges[end]) for end in _ENDS)
        for a, b, data in zip(*ends, _data("edge", edges[attributes]), strict=True):
            yield f'<edge source="{ids["data", a]}" target="{ids[home_of_b, b]}">{data}</edge>\n'
    yield "</graph>\n</graphml>\n"


def _node_ids(hubs: pd.DataFrame) -> dict[tuple[str, str], str]:
    """Give each node, known by its matrix and name, an ID that is ready for XML."""
    homes = hubs["matrix"] if "matrix" in hubs else ["data"] * len(hubs)
    nodes = list(zip(homes, map(str, hubs["feature"]), strict=True))
    counts = Counter(nodes)
    if repeated := [name for (_, name), count in counts.items() if count > 1]:
        raise InputError(
            f"Several features are named {some_of(repeated)}, and a network needs one node for "
            "each. Give the features distinct names before the analysis."
        )
    if unwritable := [name for _, name in counts if _NOT_IN_XML.search(name)]:
        raise InputError(f"GraphML cannot hold the control character in {some_of(unwritable)}.")
    shared = len({name for _, name in counts}) < len(nodes)
    return {(home, name): _xml(f"{home}:{name}" if shared else name) for home, name in nodes}


def _key(owner: str, name: str, number_type: str) -> str:
    kind = "string" if name in _TEXT_COLUMNS else number_type
    return f'<key id="{owner}_{name}" for="{owner}" attr.name="{name}" attr.type="{kind}"/>\n'


def _data(owner: str, table: pd.DataFrame) -> Iterator[str]:
    """Write each row's values as the data elements of a node or edge."""
    template = "".join(f'<data key="{owner}_{name}">{{}}</data>' for name in table.columns)
    columns = (
        x.map({text: _xml(text) for text in x.unique()}) if name in _TEXT_COLUMNS else x
        for name, x in table.items()
    )
    return map(template.format, *(column.tolist() for column in columns))


def _xml(text: object) -> str:
    return escape(str(text), _ENTITIES)
