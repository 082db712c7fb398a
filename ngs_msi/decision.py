"""The call, as a pure rule over the network, the length test and the state of the samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from msi_core.pooling import Bag
from ngs_msi.length_test import LengthTest
from ngs_msi.pairing import PairedLocus
from ngs_msi.result import Call, LengthClass
from ngs_msi.scoring import Interval, NetworkClass
from ngs_msi.settings import ReadSettings
from ngs_msi.shortening import CLONAL_SHARE

_MIN_LOCI_FOR_DIRECTION = 10
_MAX_LENGTHENED_SHARE = 0.4
_MIN_WIDESPREAD_LOCI = 3
_MAX_DUPLICATE_SHARE = 0.15  # of the changed reads; real libraries gave 3 to 12%
_MIN_SUPPORTING_Z = 1.0  # stable tumours lie around -1, as the test allows them some excess
_MIN_HOMOPOLYMER_SHARE = 0.4  # of `min_loci`
_IHC = "confirm by MMR IHC"
_DETECTION_LIMIT = (
    "MSI can be missed in under about 5% of the cells, or 15% with few loci and little depth."
)

_TABLE: dict[tuple[NetworkClass, LengthClass], tuple[Call, str]] = {
    ("MSI-H", "unstable"): ("MSI-H", "The network and the length test both find instability."),
    ("MSI-H", "borderline"): (
        "MSI-H",
        "MSI-H rests on the network alone, as it can at low purity: the length test is "
        f"borderline; {_IHC}.",
    ),
    ("MSI-H", "stable"): (
        "MSI-H",
        "MSI-H rests on the network alone, as it can at low purity: the length test is "
        f"stable; {_IHC}.",
    ),
    ("indeterminate", "unstable"): (
        "indeterminate",
        f"The network's interval crosses 0.5, but the length test is unstable; {_IHC}.",
    ),
    ("indeterminate", "borderline"): (
        "indeterminate",
        f"The network's interval crosses 0.5, and the length test is borderline; {_IHC}.",
    ),
    ("indeterminate", "stable"): (
        "indeterminate",
        f"The network's interval crosses 0.5, though the length test is stable; {_IHC}.",
    ),
    ("MSS", "unstable"): (
        "indeterminate",
        f"The network finds no instability, but the length test does; {_IHC}.",
    ),
    ("MSS", "borderline"): (
        "MSS",
        "The network finds no instability; the length test is borderline.",
    ),
    ("MSS", "stable"): ("MSS", "Neither the network nor the length test finds instability."),
}


def classify_lengths(unstable_percent: float, settings: ReadSettings) -> LengthClass:
    """The length test's class. A percentage on a cut-off is borderline."""
    if unstable_percent > settings.unstable_above_percent:
        return "unstable"
    return "stable" if unstable_percent < settings.stable_below_percent else "borderline"


def class_without_clonal_loci(
    bag: Bag, loci: Sequence[PairedLocus], test: LengthTest, settings: ReadSettings
) -> NetworkClass:
    """The network's class with the grossly changed loci left out of its `bag` of `loci`.

    Attention can fasten on one such locus. Low-purity MSI, which the network may call alone,
    is faint and widespread instead.
    """
    clonal = {
        found.paired.locus
        for found in test.loci
        if found.is_unstable and found.excess_share >= CLONAL_SHARE
    }
    weights = np.array([paired.locus not in clonal for paired in loci], dtype=float)
    if not weights.any():
        return "indeterminate"
    logits = replace(bag, weights=weights).summary().logits
    return Interval.of(logits, settings.confidence).network_class


def decide(
    network: NetworkClass,
    without_clonal_loci: NetworkClass,
    test: LengthTest,
    tumor_percent: float | None,
    settings: ReadSettings,
    doubt_of_model: str | None = None,
) -> tuple[Call, str]:
    """The call and its reason. The table decides, unless the samples or the model are in doubt."""
    if test.unstable_percent is None:
        return "indeterminate", f"No read is long enough for the length test; {_IHC}."
    lengths = classify_lengths(test.unstable_percent, settings)
    call, reason = _TABLE[network, lengths]
    if call == "indeterminate":
        return call, reason
    if call == "MSS":
        doubt = _doubt_of_mss(test, tumor_percent, settings) or doubt_of_model
        reason += f" {_DETECTION_LIMIT}"
    else:
        doubt = _doubt_of_msi(lengths, without_clonal_loci, test, settings)
    if doubt := _doubt_of_normal(test, settings) or doubt:
        return "indeterminate", f"The network says {network}, but {doubt}; {_IHC}."
    return call, reason


def _doubt_of_normal(test: LengthTest, settings: ReadSettings) -> str | None:
    ratio = min(test.stutter.cautious_ratio, test.stutter.any_length_ratio)
    if 1 / ratio > settings.max_normal_stutter_ratio:
        return (
            "the normal has far more PCR stutter than the tumour, as with unlike libraries, "
            "unmarked duplicates or swapped files"
        )
    return None


def _doubt_of_mss(
    test: LengthTest, tumor_percent: float | None, settings: ReadSettings
) -> str | None:
    for sample, loci in (("tumour", test.clipped_loci), ("normal", test.clipped_loci_if_swapped)):
        if _is_widespread(loci, test, settings):
            return (
                f"at {loci} loci the {sample} alone has reads clipped inside the repeat, which "
                "can hide deletions: align both samples alike, with gaps in place of clips"
            )
    if test.shortening_z > settings.max_shortening_z:
        return (
            "over many loci the tumour has more shortened repeats than stutter explains, as with "
            "MSI in a few percent of the cells"
        )
    if test.shortening_z_if_swapped > settings.max_shortening_z:
        return (
            "over many loci the normal has more shortened repeats than stutter explains, as with "
            "swapped files or tumour cells in the normal"
        )
    if tumor_percent is not None and tumor_percent < settings.min_tumor_percent:
        return f"the stated tumour content of {tumor_percent:g}% is too low to rule MSI out"
    if len(test.loci) < settings.min_loci:
        return f"the length test could measure too few loci, under {settings.min_loci}"
    homopolymers = sum(locus.paired.locus.unit_bp == 1 for locus in test.loci)
    if homopolymers < _MIN_HOMOPOLYMER_SHARE * settings.min_loci:
        return f"only {homopolymers} loci are homopolymers, and it is nearly blind to others"
    return None


def _doubt_of_msi(
    lengths: LengthClass,
    without_clonal_loci: NetworkClass,
    test: LengthTest,
    settings: ReadSettings,
) -> str | None:
    if _lengthens_homopolymers(test):
        return (
            "the changed homopolymers are as often longer as shorter, which points to another "
            "person's DNA in the tumour sample"
        )
    is_unstable = lengths == "unstable" and len(test.loci) >= settings.min_loci
    has_peaks = _is_widespread(test.separate_peaks, test, settings)
    if is_unstable and has_peaks:
        return None
    if test.duplicate_share > _MAX_DUPLICATE_SHARE:
        return (
            "many of the tumour's changed reads are unmarked duplicates, which look the same: "
            "mark them (samtools markdup) and call again"
        )
    # Stutter that varies by locus passes for MSI in the mixture, but brings no longer losses.
    has_longer_losses = has_peaks or test.shortening_z > settings.max_shortening_z
    ratio = test.stutter.cautious_ratio if has_longer_losses else test.stutter.pooled_ratio
    if ratio > settings.max_tumor_stutter_ratio:
        return "the tumour has more PCR stutter than the normal, which looks the same"
    if not is_unstable and without_clonal_loci != "MSI-H":  # the test counts a clonal locus once
        return "only from a few clonal changes, which stable tumours have too"
    if lengths == "stable" and test.shortening_z < _MIN_SUPPORTING_Z:
        return "the tumour has no more shortened repeats than stutter explains, so it may be noise"
    return None


def _is_widespread(loci: int, test: LengthTest, settings: ReadSettings) -> bool:
    """Whether so many loci are more than a stable tumour changes."""
    return loci >= max(_MIN_WIDESPREAD_LOCI, settings.stable_below_percent * len(test.loci) / 100)


def _lengthens_homopolymers(test: LengthTest) -> bool:
    shifts = [
        locus.shift_bp
        for locus in test.loci
        if locus.is_unstable and locus.paired.locus.unit_bp == 1
    ]
    longer = sum(shift > 0 for shift in shifts)
    return len(shifts) >= _MIN_LOCI_FOR_DIRECTION and longer > _MAX_LENGTHENED_SHARE * len(shifts)
