"""MuData's .h5mu, which holds an AnnData for each modality."""

from pathlib import Path
from typing import Any

from gpudiff.errors import InputError
from gpudiff.io.formats import h5ad
from gpudiff.io.hints import Hints
from gpudiff.io.parsing import streams


def read(path: Path, hints: Hints) -> tuple[Any, list[str]]:
    import h5py
    from anndata.io import read_elem

    with streams.reading(path, *h5ad.FAULTS), h5py.File(streams.seekable(path)) as file:
        if not len(file.get("mod", ())):
            raise InputError(f"{path} is not a MuData file. Save one modality as .h5ad.")
        sizes = {name: len(read_elem(group["var"])) for name, group in file["mod"].items()}
        chosen, notes = h5ad.choose_modality(path, sizes, "rna", hints)
        h5ad.check_fits(path, file["mod"][chosen])
        data, shared = read_elem(file["mod"][chosen]), read_elem(file["obs"])
    # Labels are often kept once, for all the modalities.
    if shared.index.is_unique:
        for name in shared.columns.difference(data.obs.columns, sort=False):
            data.obs[name] = shared[name].reindex(data.obs_names).array
    return data, notes
