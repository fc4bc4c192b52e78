"""What a name says by convention. Names alone settle little, so callers also look at the cells."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

#: The headings under which exports hold each annotation, and under which it is found with no flag.
HEADINGS = {"row_names": "sample", "labels": "label", "groups": "cv_group", "batch": "batch", "target": "target_value"}

_GAP = "[ _.-]?"
_LABEL = "labels?|class|target|y"
_INDIVIDUAL = f"(patient|subject|participant|donor|individual|person|mouse|animal)({_GAP}(id|no|number))?"
_ID = rf"(.*[ _.-]|sample)?id|(?-i:.*[a-z]I[Dd])|sample|unnamed: \d+|__index_level_\d+__|{_INDIVIDUAL}"
#: The rows that HTSeq and STAR add for the reads that they gave to no gene.
_TALLY = (
    "(X?__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|X?__ambiguous"
    "|N_(unmapped|multimapping|noFeature|ambiguous)"
)


def _whole_name(pattern: str) -> Callable[[str], Any]:
    return re.compile(pattern, re.IGNORECASE).fullmatch


is_label_name = _whole_name(_LABEL)
is_id = _whole_name(_ID)
is_tally = _whole_name(_TALLY)
#: A quick first test, as a table may have a million headings.
may_have_role = _whole_name(f"|{_LABEL}|{_ID}|{_TALLY}|ambiguous|batch|group|cv_group|target_value")
#: Rows with the same value here come from one source, so they belong in one fold.
is_individual = _whole_name(f"{_INDIVIDUAL}|id|sample({_GAP}id)?")
is_person = _whole_name(_INDIVIDUAL)
is_total = _whole_name(r"(grand |sub)?totals?:?|sum|mean|average")
_is_corner = _whole_name(
    f"|name|index|barcode|id_ref|(sample|patient|subject|cell|gene|entrez|probe)s?{_GAP}(id|name|symbol|no|number)?"
)

#: The heading above a list of features.
names_features = _whole_name(
    rf"#? ?((hugo|hgnc|entrez|ensembl|majority){_GAP})?"
    rf"(gene|symbol|probe{_GAP}(set)?|transcript|protein|mirna|otu|asv|taxon|clade|metabolite|feature|tracking)s?"
    rf"({_GAP}(id|name|symbol|description|accession|group)s?)?|entrez({_GAP}id)?|id_ref|composite.element.ref"
)
names_axis = _whole_name(
    rf"(wave{_GAP}(length|number)s?|raman{_GAP}shift|chemical{_GAP}shift|m/?z|nm|cm-1|ppm)([\W_].*)?"
)
#: A column that says where a feature lies, or how sure its detection is.
describes_features = _whole_name(
    rf"chr|chrom(osome)?|start|end|stop|strand|pos(ition)?|((gene|effective){_GAP})?length|width"
    rf"|detection{_GAP}p{_GAP}val(ue)?(\.\d+)?"
)
#: MaxQuant's columns of marks, which may be empty for many rows.
marks_proteins = _whole_name(f"reverse|(potential{_GAP})?contaminant|only{_GAP}identified{_GAP}by{_GAP}site")
names_quantity = re.compile(
    r"(?<![a-z])(intensity|ibaq|lfq|abundances?|area|peptides|counts?|reads|tpm|[fr]pkm|cpm|signal|pval(ue)?)(?![a-z])",
    re.IGNORECASE,
).search

#: Accessions of genes, probes, variants and taxa.
is_feature_name = _whole_name(
    r"ENS[A-Z]*[GTP]\d{6,}.*|[NX][MRP]_\d+.*|FBgn\d+|WBGene\d+|AT[1-5CM]G\d{5}.*|.+_at|ILMN_\d+|A_\d\d_P\d+|cg\d{8}"
    rf"|rs\d+|[a-z]{{3}}-(mir|let)-.+|[kd]__.+|(gene|otu|asv|(supervised_)?feature){_GAP}\d+"
)
#: Accessions of samples, barcodes of cells, and the files that instruments write for a sample.
is_sample_name = _whole_name(
    r"(GSM|[SED]R[RSX])\d{4,}.*|(TCGA|GTEX)[-._].+|.*(?-i:[ACGT]{12,}).*|.+\.(bam|sam|cel)(\.gz)?"
)
is_numbered_sample = _whole_name(rf"(sample|patient|subject|cell){_GAP}\d+")


def is_row_name(name: str, column: int) -> bool:
    return bool(is_id(name) or (column == 0 and _is_corner(name)))


def mostly(test: Callable[[str], Any], names: Sequence[str]) -> bool:
    """Whether more than half of some names, taken from all along the list, pass the test."""
    some = names[:: 1 + len(names) // 200]
    return 2 * sum(bool(test(name)) for name in some) > len(some)


def in_series(names: Sequence[str], least_share: float = 0) -> list[bool]:
    """Which names are numbered as another one is, like WT_1 and KO_2. Samples often are, and annotation is not.

    A series that is smaller than `least_share` of the commonest form of name does not count.
    """
    forms = [re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", name)) for name in names]
    counts = Counter(forms)
    least = max(2, least_share * max(counts.values(), default=0))
    return ["0" in form and counts[form] >= least for form in forms]
