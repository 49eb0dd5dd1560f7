from functools import cache
from pathlib import Path

import array_api_strict
import numpy as np
import pandas as pd
import pytest
import simulations
from hypothesis import settings

from gpudiff import InputError
from gpudiff.backends import Backend, select_backend

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@cache
def _why_no_gpu():
    try:
        select_backend("cuda")
    except InputError as error:
        return str(error)
    return None


@pytest.fixture(scope="session", params=["cpu", "numpy", "strict", "cuda"])
def device(request):
    """The tuned paths, and the portable code on NumPy and on array-api-strict."""
    if request.param == "cuda" and _why_no_gpu():
        pytest.skip(_why_no_gpu())
    portable = {"numpy": Backend.on_host(), "strict": Backend(array_api_strict, "strict")}
    return portable.get(request.param, request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def leukemia():
    return simulations.leukemia()


@pytest.fixture(scope="session")
def reference():
    """Read what the R packages computed."""
    return lambda name: pd.read_csv(Path(__file__).parent / "data" / name, sep="\t")
