"""Choosing a device, on machines that lack one thing or another."""

import ctypes
import sys

import numpy as np
import pytest
from backends.cuda import pretend_cupy

from gpudiff import InputError
from gpudiff.backends import select_backend
from gpudiff.backends.cuda import cards


def check_refused(message, device="cuda"):
    with pytest.raises(InputError, match=message):
        select_backend(device)
    assert select_backend("auto").name == "cpu"


def test_without_cupy(monkeypatch):
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setattr(cards, "find_spec", lambda name: None)
    check_refused("needs CuPy.*cuda12")


def test_without_a_driver_cupy_is_not_even_imported(monkeypatch, tmp_path):
    def no_library(name):
        raise OSError(name)

    select_backend("cpu")
    (tmp_path / "cupy.py").write_text("raise SystemExit('It was imported.')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setattr(ctypes, "CDLL", no_library)
    check_refused("no NVIDIA driver.*Change runtime type")


def test_with_a_cupy_that_does_not_import(monkeypatch, tmp_path):
    select_backend("cpu")
    (tmp_path / "cupy.py").write_text("raise ImportError('libcudart.so.12 is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: None)
    check_refused("libcudart.so.12 is missing.*CUDA libraries")


def test_with_a_driver_and_no_card():
    with pretend_cupy.installed(n_cards=0):
        check_refused("no GPU.*cudaErrorNoDevice")


def test_without_a_cuda_library(monkeypatch):
    def missing(_):
        raise ImportError("libcusolver.so.11: cannot open shared object file")

    cards._exercise.cache_clear()
    with pretend_cupy.installed() as cupy:
        monkeypatch.setattr(cupy.linalg, "cholesky", missing)
        check_refused("libcusolver.*CUDA libraries")


def test_with_products_rounded_to_tf32():
    cards._exercise.cache_clear()
    with pretend_cupy.installed(tf32=True):
        check_refused("Unset CUPY_TF32")
    cards._exercise.cache_clear()


def test_with_a_full_card():
    cards._exercise.cache_clear()
    with pretend_cupy.installed(largest_allocation=0):
        check_refused("no free memory")


def test_cards_are_chosen_by_number_or_as_the_current_one():
    with pretend_cupy.installed() as cupy:
        names = [select_backend(x).name for x in ("auto", "cuda", "cuda:1")]
        assert names == ["cuda:0", "cuda:0", "cuda:1"]
        with cupy.cuda.Device(1):
            assert select_backend("auto").name == "cuda:1"
        with pytest.raises(InputError, match=r"no device 'cuda:2'.*cuda:0, cuda:1"):
            select_backend("cuda:2")


def test_auto_leaves_a_small_matrix_on_the_host_where_it_is():
    small, large = np.zeros((200, 60)), np.zeros((2000, 60))
    with pretend_cupy.installed() as cupy:
        names = [select_backend("auto", x).name for x in (small, large, cupy.asarray(small))]
        assert names == ["cpu", "cuda:0", "cuda:0"]
        assert select_backend("cuda", small).name == "cuda:0"


def test_blocks_follow_the_free_memory_and_the_pools_limit():
    def entries(**hardware):
        with pretend_cupy.installed(**hardware):
            return select_backend("cuda").capacity.entries

    assert entries(free_memory=2**32) == 4 * entries(free_memory=2**30)
    assert entries(free_memory=2**32, pool_limit=2**30) == entries(free_memory=2**30)
