"""Generated network inputs of many kinds, for tuning and checking a bundle's fast paths."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ngs_msi.encoding import BagEncoder, Items
from ngs_msi.loci import read_loci
from ngs_msi.pairing import read_pair
from ngs_msi.simulation.panel import make_panel
from ngs_msi.simulation.reads import Library, write_library

_LOCI = 24
# Purity, whether to encode as MiMSI does, and what both libraries share. Rare gaps matter as
# much as common ones, because standardising makes them large.
_KINDS: tuple[tuple[float, bool, dict[str, Any]], ...] = (
    (0.0, False, {}),
    (0.04, False, {"stutter": 0.2, "low_mapq_share": 0.0}),
    (0.08, False, {"stutter": 0.5, "low_mapq_share": 0.0}),
    (0.1, False, {"stutter": 3, "low_mapq_share": 0.05}),
    (0.15, False, {}),
    (0.6, False, {"low_mapq_share": 0.0}),
    (0.1, True, {"clipped_share": 0.1, "low_mapq_share": 0.1}),
    (0.2, True, {"stutter": 2}),
)


def varied_items(reads: int) -> tuple[Items, NDArray[np.int64]]:
    """Items with `reads` rows a sample, from eight kinds of pair, and each one's locus length."""
    items, lengths = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for seed, (purity, like_mimsi, shared) in enumerate(_KINDS, start=1000):
            panel = make_panel(_LOCI, seed)
            normal = Library(patient=seed, depth=120, **shared)
            tumor = normal.model_copy(update={"seed": 1, "purity": purity, "instability": 1})
            loci = read_pair(
                write_library(panel, tumor, folder / "tumor.bam"),
                write_library(panel, normal, folder / "normal.bam"),
                read_loci(panel.write_loci(folder / "loci.list")),
                like_mimsi=like_mimsi,
            ).loci
            encoder = BagEncoder(loci, reads=reads, bags=1, seed=0, like_mimsi=like_mimsi)
            items += [encoder.items(index) for index in range(len(loci))]
            lengths += [paired.locus.length for paired in loci]
    return np.concatenate(items), np.array(lengths)
