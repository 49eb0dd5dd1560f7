"""Networks as GraphML, for Cytoscape and its like."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from xml.sax.saxutils import escape

import pandas as pd

from gpudiff._core.driver import long_table
from gpudiff.correlation import CorrelationResult
from gpudiff.correlation.edges import all_edges
from gpudiff.errors import InputError, some_of
from gpudiff.io.export.atomic import Outputs
from gpudiff.modules import ModuleResult
from gpudiff.study.contrasts import Contrast

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_ENTITIES = {'"': "&quot;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}
_TEXT_COLUMNS = ("name", "matrix", "pattern", "kind", "module", "stronger_in", *Contrast._fields)
_MIXTURE_COLUMNS = ("posterior", "pattern", "kind")
_ENDS = ["feature_a", "feature_b"]

Network = tuple[pd.DataFrame, Iterable[pd.DataFrame]]
"""The nodes, and the edges in pieces."""


def write_graphml(result: CorrelationResult | ModuleResult, path: str | PathLike[str]) -> None:
    """Write a result's network, which is undirected. An old file stays whole if writing fails.

    For pairs it holds every significant one, whatever `top` was: nodes carry the columns of
    ``result.hubs``, and edges those of ``result.table``. For modules it holds the significant
    ones' members, and each one's ``result.edges``.

    A node's ID is its ``name`` or, if both matrices have a node of one name, ``data:name`` or
    ``other:name``. A repeated name says which row it is, as in ``TP53 [2]``. A pair has an edge
    for each comparison, and each module, that holds it.

    Parameters
    ----------
    result : CorrelationResult or ModuleResult
    path : path
        Cytoscape expects the extension .graphml.
    """
    if not isinstance(result, CorrelationResult | ModuleResult):
        raise InputError(
            "A network needs the result of differential_correlation or differential_modules."
        )
    path, result = Path(path), result.distinct
    with (
        Outputs([path]) as outputs,
        outputs.stage(path) as draft,
        draft.open("w", encoding="utf-8") as file,
    ):
        network = _of_modules(result) if isinstance(result, ModuleResult) else _of_pairs(result)
        file.writelines(_graphml_lines(*network))


def _of_pairs(result: CorrelationResult) -> Network:
    """A node's counts add up those of all the comparisons."""
    hubs = result.hubs.drop(columns=list(Contrast._fields), errors="ignore")
    nodes = hubs.groupby(_identity(hubs), sort=False, dropna=False, as_index=False).sum()
    unused = [] if "cross" in hubs else [x for x in _MIXTURE_COLUMNS if x in result.table]
    return nodes, (edges.drop(columns=unused) for edges in all_edges(result))


def _of_modules(result: ModuleResult) -> Network:
    """A node names its modules, and has its own best score and q-value."""
    members, edges = [result.membership.head(0)], []
    for key in result.contrasts or [Contrast()]:
        part = result.part(key.group, subset=key.subset)
        for name in part.table["module"][part.table["qvalue"] <= part.alpha]:
            members.append(part.members_of(name))
            edges.append(long_table({key: part.edges(name).assign(module=name)}))
    identity = _identity(result.membership)
    by_node = pd.concat(members[1:] or members).groupby(identity, sort=False, dropna=False)
    nodes = by_node["module"].agg(lambda x: ";".join(map(str, x.unique()))).reset_index()
    best = result.features.drop_duplicates(identity)[[*identity, "score", "qvalue"]]
    return nodes.merge(best, on=identity, how="left"), [pd.concat(edges)] if edges else []


def _identity(table: pd.DataFrame) -> list[str]:
    return ["feature", "matrix"] if "matrix" in table else ["feature"]


def _graphml_lines(nodes: pd.DataFrame, edges: Iterable[pd.DataFrame]) -> Iterator[str]:
    ids = _node_ids(nodes)
    nodes = nodes.rename(columns={"feature": "name"})
    home_of_b = "other" if "matrix" in nodes else "data"
    pieces = iter(edges)
    first = next(pieces, pd.DataFrame(columns=_ENDS))
    attributes = first.columns.drop(_ENDS)

    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for name, column in nodes.items():
        yield _key("node", str(name), "int" if column.dtype.kind in "iu" else "double")
    yield from (_key("edge", name, "double") for name in attributes)
    yield '<graph edgedefault="undirected">\n'
    for node, data in zip(ids.values(), _data("node", nodes), strict=True):
        yield f'<node id="{node}">{data}</node>\n'
    for piece in filter(len, chain([first], pieces)):
        ends = (map(str, piece[end]) for end in _ENDS)
        for a, b, data in zip(*ends, _data("edge", piece[attributes]), strict=True):
            yield f'<edge source="{ids["data", a]}" target="{ids[home_of_b, b]}">{data}</edge>\n'
    yield "</graph>\n</graphml>\n"


def _node_ids(nodes: pd.DataFrame) -> dict[tuple[str, str], str]:
    """Give each node, known by its matrix and name, an ID that is ready for XML."""
    homes = nodes["matrix"] if "matrix" in nodes else ["data"] * len(nodes)
    keys = list(zip(homes, map(str, nodes["feature"]), strict=True))
    if (alike := pd.Series(keys, dtype=object).duplicated()).any():
        _, name = keys[int(alike.argmax())]
        raise InputError(
            f"Several features are written {name!r}, and a network needs one "
            "node for each. Give the features distinct names before the analysis."
        )
    shared = len({name for _, name in keys}) < len(keys)
    return {(home, name): _xml(f"{home}:{name}" if shared else name) for home, name in keys}


def _key(owner: str, name: str, number_type: str) -> str:
    kind = "string" if name in _TEXT_COLUMNS else number_type
    return f'<key id="{owner}_{name}" for="{owner}" attr.name="{name}" attr.type="{kind}"/>\n'


def _data(owner: str, table: pd.DataFrame) -> Iterator[str]:
    """Write each row's values as the data elements of a node or edge."""
    template = "".join(f'<data key="{owner}_{name}">{{}}</data>' for name in table.columns)
    columns = []
    for name, column in table.items():
        if name in _TEXT_COLUMNS:
            codes, texts = pd.factorize(column, use_na_sentinel=False)
            column = pd.Series([*map(_xml, texts)], dtype=object).take(codes)
        elif column.isna().any():  # XML Schema's spelling, which Java's parser needs.
            column = column.astype(object).where(column.notna(), "NaN")
        columns.append(column.tolist())
    return map(template.format, *columns)


def _xml(value: object) -> str:
    if _NOT_IN_XML.search(text := str(value)):
        raise InputError(f"GraphML cannot hold the control character in {some_of([text])}.")
    return escape(text, _ENTITIES)
