"""A kernel that is wrong, or does not compile, must never reach a result."""

import warnings

import numpy as np
import pytest
from backends.cuda import pretend_cupy
from backends.cuda.studies import HOST, SMOOTH, TWO, same_features, same_pairs

from gpudiff import differential_correlation, differential_expression

TF32 = "__int_as_float(__float_as_int(%s) & ~8191)"
FAULTS = {
    "does not compile": ("scan", "float score;", "float score"),
    "draws other labels": ("scan", "keys[permutation]", "keys[place]"),
    "enumerates wrongly": ("scan", "(float)(first_number + permutation)", "(float)permutation"),
    "forgets a stretch": ("scan", "base[lane] += recent[lane];", ""),
    "forgets to centre": ("scan", "predictor(row) - mean", "predictor(row)"),
    "ignores a covariate": ("scan", "-= (float)slope", "-= 0.0f"),
    "misses ties": ("scan", "score >= thresholds", "score > thresholds"),
    "ranks ties wrongly": ("ranking", "level[-1] + level[0]", "2 * level[0] - 1"),
    "counts the diagonal": ("pair", "row < column)", "row <= column)"),
    "drops a sample": ("pair", "fmaf(left.at[i],", "fmaf(sample == 8 ? 0.0f : left.at[i],"),
    "rounds to tf32": ("pair", "fmaf(left.at[i],", f"fmaf({TF32 % 'left.at[i]'},"),
    "counts before the table is empty": ("pair", "__syncthreads();  // The table is empty.", ""),
    "empties the table early": ("pair", "__syncthreads();  // The table is complete.", ""),
    "mixes up labellings": ("pair", "counts += labelling * n_bins;", ""),
    "has a wrong formula": ("pair", "sqrtf(", "1.01f * sqrtf("),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_kernel_gives_way_to_the_portable_code(fault):
    kernel, right, wrong = FAULTS[fault]
    analysis = differential_expression if kernel == "scan" else differential_correlation
    with pretend_cupy.installed(edit=lambda code: code.replace(right, wrong)):
        for _ in range(2):  # Every result says so, not only the first.
            with pytest.warns(RuntimeWarning, match=f"The {kernel} kernel failed") as caught:
                found = analysis(SMOOTH, TWO, permutations=3, device="cuda")
            assert len(caught) == 1
            assert found.record["device"] == f"cuda:0 (portable {kernel} code)"
    expected = analysis(SMOOTH, TWO, permutations=3, device=HOST)
    if kernel == "scan":
        same_features(found.table, expected.table)
    else:
        same_pairs(found, expected)


def test_the_portable_code_on_a_card_counts_exceedances():
    with (
        pretend_cupy.installed(edit=lambda code: "not C"),
        warnings.catch_warnings(action="ignore", category=RuntimeWarning),
    ):
        found = differential_expression(
            SMOOTH, np.arange(48) // 16, permutations=300, device="cuda"
        )
    expected = differential_expression(SMOOTH, np.arange(48) // 16, permutations=300, device=HOST)
    same_features(found.table, expected.table)


def test_a_kernel_is_checked_once():
    with pretend_cupy.installed(n_cards=1):
        launches = []
        for _ in range(2):
            differential_expression(SMOOTH, TWO, permutations=100, device="cuda")
            launches.append(pretend_cupy.machine.tally.pop("walk_features"))
    assert launches == [7, 1]
