"""The usual names of the columns and rows that describe a table, and are not its measurements."""

import re
from collections.abc import Iterable
from itertools import compress, count


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile("|".join(words.split()))


_FEATURE_ID = _any_of(r"""
    (gene|probe|probeset|feature|transcript|protein|otu|target|tracking)(s|ids?|names?|symbol)?
    entrez(gene)?(id)? ensembl(gene)?(id)? (hugo|hgnc)?symbol id idref name
""")
# A long table's column of features may have these headers too.
_FEATURE_KIND = _any_of(r"""
    (assay|analyte|metabolite|compound|peptide|marker|taxon|taxa|asv|olink|variable|key)(id|name)?
""")
_FEATURE_PROPERTY = _any_of(r"""
    (gene|transcript|effective|exon)?length width chr(om|omosome)? start end stop strand
    pos(ition)? description (gene)?(bio)?type gc(content)? mz rt retentiontime mass rankid
    total sum mean average basemean logfc log2foldchange pvalue padj fdr
""")
_VALUE = _any_of(r"""
    values? counts? npx intensity abundance expression expr concentration quantity area tpm fpkm cpm
""")
_SAMPLE_ID = _any_of(r"(sample|patient|subject|donor)(id|name|number|no)? id barcode")
_SAMPLE_PROPERTY = _any_of(r"""
    idx index row(number)? no (run|injection)?order batch(id)? plate run lane rep(licate)?
    age(years|atdiagnosis)? sex gender bmi weight height time(point)? visit days? dose
    class group label condition status stage grade librarysize site diagnosis treatment
    years? months? (sequencing|read)?depth (total|n|num)?reads latitude longitude rin pmi
""")
# R, pandas and readr give the first few to a column of row numbers that was saved with no name.
_ROW_NUMBER = _any_of(r"x1? v1 unnamed0 1 idx index row(number|names?|id)? line s?no nr serial")
HTSEQ_COUNTER = "^__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
# R puts an X before "__". The rest are the counters of older HTSeq, of DEXSeq and of STAR.
_READ_COUNTER = _any_of(r"""
    X?__[^\W_].* no_feature ambiguous too_low_aQual not_aligned alignment_not_unique
    _(ambiguous(_readpair_position)?|empty|lowaqual|notaligned)
    N_(unmapped|multimapping|noFeature|ambiguous)
""")
_PUNCTUATION = re.compile(r"[\W_]+")


def _is(pattern: re.Pattern[str], name: str) -> bool:
    return bool(pattern.fullmatch(_PUNCTUATION.sub("", name).lower()))


def is_feature_id(name: str) -> bool:
    return _is(_FEATURE_ID, name)


def is_feature_kind(name: str) -> bool:
    """Whether a column says that it names features. ``id`` and ``name`` could name samples."""
    return _is(_FEATURE_KIND, name) or (is_feature_id(name) and name.lower() not in ("id", "name"))


def is_feature_property(name: str) -> bool:
    return _is(_FEATURE_PROPERTY, name)


def is_value(name: str) -> bool:
    return _is(_VALUE, name)


def is_sample_id(name: str) -> bool:
    return _is(_SAMPLE_ID, name)


def is_sample_name(name: str) -> bool:
    """Whether a column says that it names samples, and not patients, who may have several."""
    return is_sample_id(name) and "sample" in name.lower()


def is_sample_property(name: str) -> bool:
    return _is(_SAMPLE_PROPERTY, name)


def describes_samples(name: str) -> bool:
    return is_sample_id(name) or is_sample_property(name)


def is_row_number(name: str) -> bool:
    return not name.strip(" #") or _is(_ROW_NUMBER, name)


def read_counters(names: Iterable[str]) -> set[int]:
    """Which of these count the reads that were assigned to no feature."""
    return set(compress(count(), map(_READ_COUNTER.fullmatch, map(str.strip, names))))


def is_total(name: str) -> bool:
    return name.strip(" :").lower() in ("total", "totals", "grand total", "sum")


def summaries(names: list[str]) -> set[int]:
    """Which of a table's rows, or columns, count unassigned reads or total the others."""
    return read_counters(names) | {len(names) - 1 for name in names[-1:] if is_total(name)}
