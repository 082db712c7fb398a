"""Aligned reads of a simulated patient: purity, instability, stutter, clips and duplicates."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pysam
from numpy.typing import NDArray
from pydantic import Field

from msi_core.atomic import atomic_file
from msi_core.records import Record
from ngs_msi.alignments import SIMULATOR_PROGRAM
from ngs_msi.cigar import ANCHOR_BP
from ngs_msi.simulation.panel import FLANK_BP, Haplotype, Panel, Site, base_codes, make_panel

_FAST: list[Any] = [b"level=1"]  # of compression
_GAP_FLANK_BP = 4  # an aligner opens a gap only with this much sequence beyond it
_GAIN_PER_LOSS = 0.25  # PCR drops a repeat more often than it adds one
_ERRORS_PER_BASE = 0.002
_UNSTABLE_SHARE = {1: 0.55, 2: 0.2}  # of haplotypes in an MSI tumour, by unit length
_UNSTABLE_SHARE_LONG_UNITS = 0.08
_BACKGROUND_SHARE = 0.003  # of haplotypes in any tumour


class Library(Record):
    """One sequenced sample. The defaults give a normal on a deep panel."""

    patient: int = 0  # seeds the germline and the tumour's mutations
    seed: int = 0  # seeds the reads
    depth: int = Field(default=600, ge=1)  # reads over each base
    read_bp: int = Field(default=100, ge=60, le=250)
    capture_bp: int = Field(default=0, ge=0, le=140)  # reads reach this far beyond each locus
    purity: float = Field(default=0, ge=0, le=1)
    instability: float = Field(default=0, ge=0, le=1.8)  # 0 is stable, 1 a typical MSI-H tumour
    loh_share: float = Field(default=0.15, ge=0, le=1)  # loci where the tumour lost one allele
    stutter: float = Field(default=1, ge=0)  # a multiple of the panel's
    clipped_share: float = Field(default=0.01, ge=0, le=1)  # reads with a leading soft clip
    low_mapq_share: float = Field(default=0.01, ge=0, le=1)
    duplicate_share: float = Field(default=0, ge=0, lt=1)
    mark_duplicates: bool = True


@dataclass(frozen=True)
class SimulatedPair:
    """The files of one simulated case."""

    tumor: Path
    normal: Path
    loci: Path


def simulate_pair(
    folder: Path,
    *,
    msi: bool,
    seed: int = 0,
    loci: int = 100,
    depth: int = 180,
    purity: float = 0.4,
    name: str = "case",
) -> SimulatedPair:
    """Write NAME.tumor.bam, NAME.normal.bam and loci.list, small but deep enough for a call.

    `seed` picks the patient. Cases with the same number of `loci` share one list.
    """
    panel = make_panel(loci)
    normal = Library(patient=seed, depth=depth)
    tumor = Library(patient=seed, seed=1, depth=depth, purity=purity, instability=float(msi))
    return SimulatedPair(
        write_library(panel, tumor, folder / f"{name}.tumor.bam"),
        write_library(panel, normal, folder / f"{name}.normal.bam"),
        panel.write_loci(folder / "loci.list"),
    )


def write_library(panel: Panel, library: Library, path: Path) -> Path:
    """Write a sorted, indexed BAM whose header says that it is simulated."""
    header = pysam.AlignmentHeader.from_dict(
        {
            "HD": {"VN": "1.6", "SO": "coordinate"},
            "SQ": [{"SN": name, "LN": len(bases)} for name, bases in panel.genome.items()],
            "PG": [{"ID": SIMULATOR_PROGRAM, "DS": library.model_dump_json()}],
        }
    )
    with (
        atomic_file(path) as partial,
        pysam.AlignmentFile(str(partial), "wb", header=header, format_options=_FAST) as bam,
    ):
        for line in _sam_lines(panel, library):
            bam.write(pysam.AlignedSegment.fromstring(line, header))
    with atomic_file(path.with_name(path.name + ".bai")) as partial:
        pysam.index("-o", str(partial), str(path.absolute()))
    return path


def simulate_lengths(panel: Panel, library: Library) -> list[Counter[int]]:
    """Each site's measurable molecules by bases gained, without the cost of making reads."""
    rng = np.random.default_rng([library.patient, 2, library.seed])
    lengths = []
    for site, alleles, shares in _cell_mixtures(panel, library):
        starts = library.read_bp - site.locus.length - 2 * ANCHOR_BP + 1
        molecules = int(rng.poisson(library.depth * starts / library.read_bp))
        _, repeats = _amplified(site, alleles, shares, library.stutter, molecules, rng)
        lengths.append(Counter(((repeats - site.repeats) * len(site.unit)).tolist()))
    return lengths


def _sam_lines(panel: Panel, library: Library) -> Iterator[str]:
    rng = np.random.default_rng([library.patient, 2, library.seed])
    qualities = "".join(rng.choice(list("F:,"), size=1 << 16, p=[0.9, 0.07, 0.03]))
    number = 0
    for site, alleles, shares in _cell_mixtures(panel, library):
        for position, flag, mapq, cigar, bases in _site_reads(site, alleles, shares, library, rng):
            number += 1
            at = number * 7919 % (len(qualities) - len(bases))
            yield (
                f"p{library.patient}s{library.seed}r{number}\t{flag}\t{site.locus.contig}\t"
                f"{position + 1}\t{mapq}\t{cigar}\t*\t0\t0\t{bases}\t"
                f"{qualities[at : at + len(bases)]}"
            )


def _cell_mixtures(
    panel: Panel, library: Library
) -> Iterator[tuple[Site, list[Haplotype], list[float]]]:
    # Apart from the reads' generator, so that a dilution series dilutes one and the same tumour.
    rng = np.random.default_rng([library.patient, 1, len(panel.sites)])
    for site, germline in zip(panel.sites, panel.germline(library.patient), strict=True):
        yield site, *_cell_mixture(site, germline, library, rng)


def _cell_mixture(
    site: Site, germline: tuple[Haplotype, Haplotype], library: Library, rng: np.random.Generator
) -> tuple[list[Haplotype], list[float]]:
    """The germline and tumour haplotypes at a site, and their shares of the DNA."""
    unit_bp = len(site.unit)
    unstable_share = _UNSTABLE_SHARE.get(unit_bp, _UNSTABLE_SHARE_LONG_UNITS)
    somatic = []
    for copy in germline:
        chance, gains, further = rng.random(), rng.random(), rng.poisson(0.015 * site.repeats**1.7)
        change = 0
        if chance < _BACKGROUND_SHARE + library.instability * unstable_share:
            change = 1 if gains < (0.03 if unit_bp == 1 else 0.25) else -1 - int(further)
        somatic.append(Haplotype(copy.left, max(copy.repeats + change, 2), copy.right))
    first_copy_share = float(rng.integers(2))
    if rng.random() >= library.loh_share:
        first_copy_share = 0.5
    healthy, purity = (1 - library.purity) / 2, library.purity
    shares = [healthy, healthy, purity * first_copy_share, purity * (1 - first_copy_share)]
    return [*germline, *somatic], shares


def _amplified(
    site: Site,
    alleles: list[Haplotype],
    shares: list[float],
    stutter: float,
    molecules: int,
    rng: np.random.Generator,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each molecule's allele, and its repeats after PCR."""
    sources = rng.choice(len(alleles), size=molecules, p=shares)
    true_repeats = np.array([allele.repeats for allele in alleles])[sources]
    slip = site.stutter * stutter * (true_repeats / site.repeats) ** 2.5
    repeats = true_repeats - rng.poisson(slip) + rng.poisson(slip * _GAIN_PER_LOSS)
    return sources, np.maximum(repeats, 1)


def _site_reads(
    site: Site,
    alleles: list[Haplotype],
    shares: list[float],
    library: Library,
    rng: np.random.Generator,
) -> list[tuple[int, int, int, str, str]]:
    """Position, flag, MAPQ, CIGAR and bases of the reads around one site, sorted."""
    read_bp, reach = library.read_bp, library.capture_bp
    first, last = FLANK_BP - reach - read_bp + 1, FLANK_BP + site.locus.length + reach
    count = int(rng.poisson(library.depth * (last - first) / read_bp))
    molecules = max(1, round(count * (1 - library.duplicate_share)))

    sources, repeats = _amplified(site, alleles, shares, library.stutter, molecules, rng)
    offsets = rng.integers(first, last, size=molecules)
    clips = rng.integers(3, 25, size=molecules) * (rng.random(molecules) < library.clipped_share)
    flags = rng.integers(2, size=molecules) * int(pysam.FREVERSE)
    is_ambiguous = rng.random(molecules) < library.low_mapq_share
    mapqs = np.where(is_ambiguous, rng.integers(60, size=molecules), 60)

    aligned = []
    table = np.column_stack([sources, repeats, offsets, clips, flags, mapqs]).tolist()
    for source, read_repeats, offset, clip_bp, flag, mapq in table:
        allele = alleles[source]
        template = allele.left + site.unit * read_repeats + allele.right
        position, cigar = _align(site, offset, read_bp, read_repeats * len(site.unit), clip_bp)
        aligned.append((position, flag, mapq, cigar, template[offset : offset + read_bp]))
    marked = int(pysam.FDUP) if library.mark_duplicates else 0
    for index in rng.integers(molecules, size=max(0, count - molecules)).tolist():
        position, flag, mapq, cigar, bases = aligned[index]
        aligned.append((position, flag | marked, mapq, cigar, bases))
    aligned.sort()

    codes = np.frombuffer("".join(read[4] for read in aligned).encode(), np.uint8).copy()
    errors = rng.integers(len(codes), size=rng.poisson(len(codes) * _ERRORS_PER_BASE))
    codes[errors] = base_codes(len(errors), rng)
    called = codes.tobytes().decode()
    return [
        (position, flag, mapq, cigar, called[index * read_bp : (index + 1) * read_bp])
        for index, (position, flag, mapq, cigar, _) in enumerate(aligned)
    ]


def _align(site: Site, offset: int, read_bp: int, repeat_bp: int, clip_bp: int) -> tuple[int, str]:
    """Position and CIGAR as a local aligner gives them, with gaps at the repeat's left end."""
    gained_bp = repeat_bp - site.locus.length
    before = FLANK_BP - offset - clip_bp  # aligned bases ahead of the repeat
    after = offset + read_bp - FLANK_BP - repeat_bp  # bases beyond it
    aligned_bp = read_bp - clip_bp
    position = site.locus.start - before
    shared_bp = min(repeat_bp, site.locus.length)
    if gained_bp == 0:
        body = f"{aligned_bp}M"
    elif before >= _GAP_FLANK_BP and after >= _GAP_FLANK_BP:
        gap = f"{gained_bp}I" if gained_bp > 0 else f"{-gained_bp}D"
        body = f"{before}M{gap}{shared_bp + after}M"
    elif before > after:  # held by its left flank; what overruns the repeat is clipped
        matched = min(aligned_bp, before + shared_bp)
        body = f"{matched}M" + (f"{aligned_bp - matched}S" if matched < aligned_bp else "")
    else:
        matched = min(aligned_bp, after + shared_bp)
        position = site.locus.end + after - matched
        clip_bp, body = read_bp - matched, f"{matched}M"
    return position, f"{clip_bp}S{body}" if clip_bp else body
