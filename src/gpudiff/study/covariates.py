"""Covariates as columns of a regression, and the refusal of ones that determine the group."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.memory import check_fits
from gpudiff.errors import InputError
from gpudiff.study.design import Codes, Design, independent_columns

CONFOUNDED = (
    "The covariates determine the group, so the two are confounded and nothing is left to "
    "permute. Remove the covariate that follows the group."
)
# With more numbers, or fewer samples to each, categories would cost too many degrees of freedom.
_MOST_CODES, _SAMPLES_PER_CODE = 20, 4


def encode_covariates(covariates: pd.DataFrame) -> tuple[NDArray[np.float64] | None, list[str]]:
    """Turn variables into the columns of a regression, and name the numbers taken as categories.

    A few whole numbers may be codes for batches, which no straight line fits. Categories fit
    either, at the cost of a few degrees of freedom.
    """
    covariates = covariates.infer_objects()
    most = min(_MOST_CODES, len(covariates) / _SAMPLES_PER_CODE)
    columns, as_categories = [], []
    for name, values in covariates.items():
        if values.dtype.kind in "iuf" and np.isinf(values.to_numpy(np.float64)).any():
            raise InputError(f"Covariate {str(name)!r} has an infinite value.")
        if values.dtype.kind in "iuf" and 2 < values.nunique() <= most and (values % 1 == 0).all():
            as_categories.append(str(name))
            values = values.astype("category")
        if values.dtype.kind == "O":
            check_fits(
                32 * len(values) * values.nunique(),
                f"Covariate {str(name)!r}, with {values.nunique():,} categories,",
                "Give it as strata instead.",
            )
        columns.append(pd.get_dummies(values.to_frame(), drop_first=True).to_numpy(np.float64))
    return independent_columns(np.hstack(columns)), as_categories


def centre_within(values: NDArray[np.float64], strata: Codes | None) -> NDArray[np.float64]:
    """Subtract each stratum's mean from (samples, columns) values."""
    if strata is None or not strata.any():
        centred: NDArray[np.float64] = values - values.mean(axis=0)
        return centred
    return values - pd.DataFrame(values).groupby(strata).transform("mean").to_numpy()


def adjusting_covariates(design: Design, strata: Codes | None) -> NDArray[np.float64] | None:
    """Return what the covariates add to the strata, if anything, as orthogonal columns."""
    if design.covariates is None:
        return None
    covariates = independent_columns(centre_within(design.covariates, strata).round(11))
    if covariates is None:
        return None
    n_samples, n_covariates = covariates.shape
    n_strata = 1 if strata is None else len(np.unique(strata))
    numbers = np.eye(len(design.names))[:, 1:] if design.levels is None else design.levels[:, None]
    if n_samples <= n_covariates + n_strata + numbers.shape[1]:
        raise InputError(
            f"The covariates take {n_covariates} columns, too many for {n_samples} samples. "
            "A text column takes one for each of its values but the first."
        )
    groups = independent_columns(centre_within(numbers[design.labels], strata))
    if groups is not None and np.linalg.norm(covariates.T @ groups / n_samples, 2) > 1 - 1e-9:
        raise InputError(CONFOUNDED)
    return covariates
