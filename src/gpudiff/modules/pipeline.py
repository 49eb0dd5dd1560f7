"""One contrast: prepare the pool, score every labelling, and test the modules or sets."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.fdr import Floats
from gpudiff._core.options import RunOptions
from gpudiff._core.runtime import Runtime
from gpudiff.backends import to_host
from gpudiff.correlation.null.labellings import Labellings
from gpudiff.correlation.null.loading import pool_samples
from gpudiff.correlation.null.pool import Pool
from gpudiff.errors import InputError
from gpudiff.modules import search, sets
from gpudiff.modules.exact import Correlations
from gpudiff.modules.features import partner_weights, typical_change
from gpudiff.modules.gaps import with_even_gaps
from gpudiff.modules.matching import Catalogue
from gpudiff.modules.members import find_modules
from gpudiff.modules.rows import Rows
from gpudiff.modules.scoring import Job, automatic_count, rows_under, score_labellings
from gpudiff.modules.sets import Members, Singles
from gpudiff.modules.significance import SearchNull, pooled_pvalues, standardised
from gpudiff.preparation.depth.correlation import for_correlation
from gpudiff.study import Study
from gpudiff.study.matrix import Indices


@dataclass(frozen=True)
class Settings:
    """The checked arguments that decide a table."""

    measure: str
    permutations: int | None
    catalogue: Catalogue | None
    max_modules: int


class Module(NamedTuple):
    """A module that was found, or a set that was tested."""

    name: str | None
    score: float
    pvalue: float
    features: Indices
    signs: Floats
    changes: Floats
    """The range, over the groups, of each member's mean correlation with the others."""
    correlations: Floats
    """Each group's mean, in the user's order of groups."""
    relative_change: float


@dataclass(frozen=True)
class Outcome:
    """A finished contrast. Features are numbered through `data` and then `other`."""

    modules: list[Module]
    features: pd.DataFrame
    """``score`` and ``pvalue``, by number."""
    skipped: dict[int, str]
    labellings: Labellings
    n_evened: int
    measure: str
    """The one that was used, since sparse counts must not be ranked."""


class _Tested(NamedTuple):
    name: str | None
    score: float
    pvalue: float
    members: Members
    signs: list[Floats]


def run_contrast(
    study: Study, settings: Settings, options: RunOptions, runtime: Runtime
) -> Outcome:
    """Test one contrast's features, and its given sets or the modules that a search finds."""
    study, measure = for_correlation(study, settings.measure)
    whole = pool_samples(study, measure, options.seed, runtime)
    layers = _layers_of(whole, study)
    sizes, usable = [x.stop - x.start for x in layers], [whole.usable[x] for x in layers]
    if not _has_a_pair([*map(np.flatnonzero, usable)]):
        reason = next(iter(whole.skipped.values()), None)
        raise InputError(
            "Modules need at least two features that can be correlated."
            + (f" The first unusable feature's reason: {reason}." if reason else "")
        )
    given = {} if settings.catalogue is None else _given(settings.catalogue, whole, study, layers)
    pool, n_evened = with_even_gaps(whole, runtime.backend)
    count = settings.permutations or automatic_count(
        sizes, [*given.values()], len(pool.design.labels), options.alpha
    )
    labellings = Labellings.plan(pool.slots, options.seed, count)

    # What is held fixed comes from a permuted labelling, so that it cannot favour the real one.
    rows = rows_under(pool, layers, labellings.labels(slice(0, 1)), runtime.backend)
    weights = partner_weights(rows, [rows.floats(np.ones((1, size))) for size in sizes])
    scorers = [sets.Scorer.of(bundle, rows) for bundle in sets.bundles([*given.values()])]
    job = Job(
        pool, layers, [*map(to_host, weights)], scorers, [] if given else search.ladders(sizes)
    )
    feature_scores, module_scores = score_labellings(job, labellings, runtime)

    rows = rows_under(pool, layers, None, runtime.backend)
    if given:
        tested = _test_sets(given, job, module_scores, rows, usable)
    else:
        found = find_modules(rows, weights, usable, job.ladders, SearchNull.of(module_scores))
        tested = []
        for module in islice(found, settings.max_modules):
            tested.append(_Tested(None, *module))
            if module.pvalue > options.alpha:
                break
    standard = standardised(feature_scores)
    columns = {"score": standard[:, 0].astype(float), "pvalue": pooled_pvalues(standard)}
    features = pd.DataFrame(columns, pool.features)[pool.usable]
    modules = [*_described(tested, rows, whole, layers)]
    return Outcome(modules, features, pool.skipped, labellings, n_evened, measure)


def _layers_of(pool: Pool, study: Study) -> list[slice]:
    """The pool's rows of `data`, and of `other` if there is one."""
    inner = [] if study.other is None else [int((pool.features < len(study.matrix.features)).sum())]
    return [slice(*ends) for ends in pairwise([0, *inner, len(pool.features)])]


def feature_names(study: Study) -> "pd.Index[str]":
    """Every feature's name, through `data` and then `other`."""
    names = study.matrix.features
    return names if study.other is None else names.append(study.other.features)


def _has_a_pair(members: Members) -> bool:
    return min(map(len, members)) >= (2 if len(members) == 1 else 1)


def _given(
    catalogue: Catalogue, pool: Pool, study: Study, layers: list[slice]
) -> dict[str, Members]:
    """Find each set's rows in each layer, and leave out the sets with no pair to test."""
    matched = catalogue.match(feature_names(study)[pool.features], study.repeats)
    given: dict[str, Members] = {}
    for name in matched.sets:
        rows = np.array(matched.features_of(name))
        members = [rows[(x.start <= rows) & (rows < x.stop)] - x.start for x in layers]
        if _has_a_pair([own[pool.usable[x][own]] for own, x in zip(members, layers, strict=True)]):
            given[name] = members
    if not given:
        needed = "two tested features" if len(layers) == 1 else "a tested feature in each matrix"
        raise InputError(f"No set has {needed}, so none has a correlation to test.")
    return given


def _test_sets(
    given: dict[str, Members],
    job: Job,
    scores: Singles,
    rows: Rows,
    usable: list[NDArray[np.bool_]],
) -> list[_Tested]:
    """A set's score is the larger of its two, under each labelling."""
    order = np.argsort(np.concatenate([scorer.bundle.numbers for scorer in job.scorers]))
    standard = standardised(scores).reshape(len(given), 2, -1).max(axis=1)[order]
    members = [
        [own[kept[own]] for own, kept in zip(x, usable, strict=True)] for x in given.values()
    ]
    columns = standard[:, 0].tolist(), pooled_pvalues(standard).tolist()
    return [*map(_Tested, given, *columns, members, sets.aligning_signs(members, rows))]


def _described(
    tested: list[_Tested], rows: Rows, pool: Pool, layers: list[slice]
) -> Iterator[Module]:
    """Add the effect sizes."""
    correlations = Correlations.of(pool, rows.backend)
    everything = [rows.floats(pool.usable[None, layer]) for layer in layers]
    overall = float(typical_change(rows, everything)[0])
    changes = sets.typical_changes([module.members for module in tested], rows)
    for (name, score, pvalue, members, signs), change in zip(tested, changes, strict=True):
        places = [own + layer.start for own, layer in zip(members, layers, strict=True)]
        each = [
            correlations.aligned_sums(own, partners, theirs)
            for own, partners, theirs in zip(places, places[::-1], signs[::-1], strict=True)
        ]
        aligned = np.concatenate(signs)
        sums, counts = (np.hstack(x) for x in zip(*each, strict=True))
        with np.errstate(invalid="ignore"):  # Gaps can leave a member with no pair.
            means = (sums * aligned).sum(axis=1) / counts.sum(axis=1)
            own_changes = np.ptp(sums / counts, axis=0)
        order = np.argsort(-own_changes, kind="stable")
        yield Module(
            name,
            score,
            pvalue,
            pool.features[np.concatenate(places)][order],
            aligned[order] * (1 if aligned.sum() >= 0 else -1),
            own_changes[order],
            means,
            change / (overall or np.nan),
        )
