"""Checks that the normal is this patient's, holds other reads, and is not swapped."""

import math

from msi_core.outcomes import NotAssessable
from ngs_msi.length_test import LengthTest
from ngs_msi.pairing import PairReads
from ngs_msi.stutter import Lengths, germline_alleles

_SAME_READS_SHARE, _MIN_RARE_READS = 0.98, 20
_MIN_SNPS = 3  # alleles private to each sample, before the two are taken for two people
_CONFIRMING_SNPS = 8
_MIN_FAINT_SNPS = 4
_ALLELE_SHARE = 0.25
_MIN_SWAPPED_PERCENT = 2.0
_ADVICE = "Check the sample sheet, and give this patient's own normal"


def check_identity(pair: PairReads, test: LengthTest) -> NotAssessable | None:
    """The first reason why this normal cannot serve for this tumour, if there is one."""
    return _same_reads(pair) or _unrelated(pair, test) or _pooled(pair) or _swapped(test)


def _same_reads(pair: PairReads) -> NotAssessable | None:
    compared = pair.rare_reads.total()
    if compared < _MIN_RARE_READS or pair.rare_reads[True] <= _SAME_READS_SHARE * compared:
        return None
    return NotAssessable("same_reads", f"Tumour and normal hold the same reads. {_ADVICE}.")


def _unrelated(pair: PairReads, test: LengthTest) -> NotAssessable | None:
    """A tumour gains alleles by mutation, or loses them; only a stranger does much of both."""
    tumor_only, normal_only, both = (
        pair.snps[key] for key in ("tumor_only", "normal_only", "both")
    )
    private = min(tumor_only, normal_only)
    if private >= _MIN_SNPS and private >= both / 3:
        evidence = f"{tumor_only} SNP alleles are the tumour's alone, {normal_only} the normal's"
    elif both < _CONFIRMING_SNPS and (foreign := _foreign_repeat_alleles(test)):
        evidence = (
            f"inherited repeat lengths differ at {foreign} of {len(test.loci)} loci (as they "
            "also can in a nearly pure MSI tumour, if most loci are not homopolymers)"
        )
    else:
        return None
    return NotAssessable(
        "unrelated_normal",
        f"The normal is unrelated to the tumour, not this patient's: {evidence}. {_ADVICE}.",
    )


def _pooled(pair: PairReads) -> NotAssessable | None:
    """One person has an allele in none, half or all of the reads; a pool, in any share.

    Sequencing errors give faint alleles too, but to both samples, and never clear ones.
    """
    faint, both = pair.snps["normal_faint"], pair.snps["both"]
    clear = pair.snps["tumor_only"] + pair.snps["normal_only"]
    has_many_faint = faint >= max(_MIN_FAINT_SNPS, (both + clear) / 4, 5 * pair.snps["tumor_faint"])
    if not has_many_faint or clear < max(_MIN_SNPS, both / 10):
        return None
    return NotAssessable(
        "pooled_normal",
        f"The normal looks pooled from unrelated people, or swapped: at {faint} sites a minority "
        f"of its reads has an allele that the tumour lacks. {_ADVICE}.",
    )


def _foreign_repeat_alleles(test: LengthTest) -> int:
    """For panels with few SNPs. MSI shortens repeats; a stranger's are as often longer."""
    gained_longer = lost_shorter = lost_longer = 0
    for locus in test.loci:
        tumor, normal = locus.paired.tumor.lengths, locus.paired.normal.lengths
        unit_bp = locus.paired.locus.unit_bp
        if locus.is_unstable and locus.shift_bp > 0:
            gained_longer += _has_allele_absent_from(tumor, normal, unit_bp)
        if _has_allele_absent_from(normal, tumor, unit_bp):
            lost_shorter += locus.shift_bp > 0
            lost_longer += locus.shift_bp <= 0
    floor = max(2, 0.005 * len(test.loci))
    if min(gained_longer, lost_shorter) >= floor and lost_shorter >= lost_longer / 3:
        return lost_shorter + lost_longer
    return 0


def _has_allele_absent_from(holder: Lengths, other: Lengths, unit_bp: int) -> bool:
    for allele in germline_alleles(holder, unit_bp):
        share = holder[allele] / sum(holder.values())
        if share >= _ALLELE_SHARE and other.get(allele, 0) / sum(other.values()) < share / 3:
            return True
    return False


def _swapped(test: LengthTest) -> NotAssessable | None:
    """Lost heterozygosity also leaves lengths to the normal alone, but as often longer ones."""
    shifts = [locus.shift_bp for locus in test.loci if locus.is_unstable_if_swapped]
    shorter = sum(shift > 0 for shift in shifts)
    surplus = shorter - (len(shifts) - shorter)
    if 100 * surplus < _MIN_SWAPPED_PERCENT * len(test.loci) or surplus <= 2.5 * math.sqrt(
        len(shifts)
    ):
        return None
    return NotAssessable(
        "swapped",
        f"Tumour and normal look swapped: at {shorter} of {len(test.loci)} loci the normal has "
        "shortened repeats that the tumour lacks. Check which file is which; if they are right, "
        "check the normal for tumour cells and both for unmarked duplicates.",
    )
