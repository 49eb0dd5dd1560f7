"""AnnData, in HDF5 or Zarr."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpudiff._core import memory as limits
from gpudiff.errors import InputError, counted, some_of
from gpudiff.io.hints import Hints, advice, refusal
from gpudiff.io.name_matching import positions_of
from gpudiff.io.parsing import streams

# An X larger than this, or than this share of the free memory, stays on disk.
_LARGEST_LOADED, _LARGEST_SHARE = 1 << 29, 0.25
FAULTS = KeyError, TypeError, ValueError
TYPES = "feature_types"
_GENES = "Gene Expression"


@contextmanager
def using_anndata(path: Path) -> Iterator[None]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if find_spec("anndata") is None:
        raise InputError(f"Reading {path} needs anndata: pip install 'gpudiff[anndata]'.")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(Variable|Observation) names are not unique")
        yield


def read(path: Path, hints: Hints) -> tuple[Any, list[str]]:
    import anndata
    import h5py

    with streams.reading(path, *FAULTS):
        stored = streams.seekable(path)
        with h5py.File(stored) as file:
            _check_is_anndata(path, file)
            is_backed = isinstance(stored, Path) and _is_large(file)
            check_fits(path, file, ("X", "raw") if is_backed else ())
        data = anndata.read_h5ad(stored, backed="r" if is_backed else None)
    return of_one_type(path, data, hints)


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup"))


def read_zarr(path: Path, hints: Hints) -> tuple[Any, list[str]]:
    if not is_zarr(path):
        raise InputError(f"{path} is not a Zarr store. Name its folder, unzipped.")
    if find_spec("zarr") is None:
        raise InputError(f"Reading {path} needs zarr: pip install zarr.")
    import anndata
    import zarr

    try:
        store = zarr.open_group(path, mode="r")
        _check_is_anndata(path, store)
        check_fits(path, store)
        _check_is_whole(path, store)
        data = anndata.read_zarr(store)
    except InputError:
        raise
    except (*FAULTS, OSError, RuntimeError) as error:
        raise streams.cut_short(path, error) from None
    return of_one_type(path, data, hints)


def check_fits(path: Path, group: Any, on_disk: tuple[str, ...] = ()) -> None:
    needed = sum(_size(group[key]) for key in group if key not in on_disk)
    advice = "Save it as a plain .h5ad, without the layers that you don't need."
    limits.check_fits(needed, f"Reading {path}", advice)


def choose_modality(
    path: Path, sizes: dict[str, int], usual: str, hints: Hints
) -> tuple[str, list[str]]:
    """The kind of feature to read, and a note on the rest. ``sizes`` counts each's features."""
    names = list(sizes)
    found = positions_of(hints.modality or (usual if names[1:] else names[0]), names)
    if len(found) != 1:
        fault = f"{path} holds the modalities {some_of(names, 12)}."
        raise refusal(fault, "Name one of them with {modality}.")
    chosen = names.pop(found[0])
    others = ", ".join(f"{name!r} ({counted(sizes[name], 'feature')})" for name in names)
    finding = f"{path.name}: read {chosen!r}, and left out {others}."
    return chosen, [advice(finding, "Choose another with {modality}.")] if names else []


def of_one_type(path: Path, data: Any, hints: Hints) -> tuple[Any, list[str]]:
    """Antibodies, guides and peaks are not genes, and must stay out of their totals."""
    # CELLxGENE's "feature_type" is a gene's biotype.
    column = TYPES if TYPES in data.var else "feature_type"
    if column != TYPES and _GENES not in list(data.var.get(column, ())):
        hints.refuse(path, "it has one kind of feature", "modality")
        return data, []
    types = data.var[column].astype(object).map(str)
    sizes = types.value_counts(sort=False).to_dict()
    chosen, notes = choose_modality(path, sizes, _GENES, hints)
    return (with_features(path, data, (types == chosen).to_numpy()) if notes else data), notes


def with_features(path: Path, data: Any, kept: Any) -> Any:
    if data.isbacked:
        check_fits(path, data.file)
    return data[:, kept].to_memory(copy=True)


def _check_is_anndata(path: Path, group: Any) -> None:
    if "mod" in group:
        raise InputError(f"{path} holds MuData. Save it as .h5mu, or one modality as .h5ad.")
    if "obs" not in group or "var" not in group:
        raise InputError(f"{path} is not an AnnData file. Save it with write_h5ad.")


def _check_is_whole(path: Path, store: Any) -> None:
    """Zarr reads a lost file as zeros. A sparse matrix has no chunk of them, so there it shows."""
    if "X/indptr" in store and (values := store["X/data"]).size:
        step = values.chunks[0]
        chunks = (values[start : start + step] for start in range(0, values.size, step))
        if store["X/indptr"][-1] != values.size or not all(chunk.any() for chunk in chunks):
            raise streams.cut_short(path, "part of X is missing")


def _is_large(file: Any) -> bool:
    most = min(_LARGEST_LOADED, _LARGEST_SHARE * limits.available_memory())
    return "X" in file and _size(file["X"]) > most


def _size(node: Any) -> int:
    if hasattr(node, "dtype"):
        return int(node.size * node.dtype.itemsize) if node.shape else 0
    return sum(_size(node[key]) for key in node)
