"""A simulated genome with microsatellites, and the patients who vary it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pysam
from numpy.typing import NDArray

from msi_core.atomic import atomic_file
from ngs_msi.loci import MAX_LOCUS_BP, Locus
from ngs_msi.scan import list_line

FLANK_BP = 400  # each side of a locus; reads and SNPs lie within it
BASES = "ACGT"
_CONTIGS = ("1", "2", "3")
_SNP_SITES_PER_BP = 1 / 300  # gives about one heterozygous site a kilobase
# Unit length: share of loci, fewest repeats, mean further repeats. After the MSK-IMPACT list.
_SHAPES = {
    1: (0.54, 10, 3.5),
    2: (0.29, 5, 1.8),
    3: (0.09, 5, 1.0),
    4: (0.02, 5, 0.7),
    5: (0.06, 3, 0.1),
}


@dataclass(frozen=True)
class Site:
    """A locus with what the population and the sequencer do to it."""

    locus: Locus
    left: str
    unit: str
    right: str
    stutter: float  # mean repeats that a read loses in PCR
    variant_share: float  # chance that a germline allele differs from the reference
    snps: list[tuple[int, str, float]]  # offset into left + right, other base, its frequency

    @property
    def repeats(self) -> int:
        return self.locus.length // len(self.unit)


@dataclass(frozen=True)
class Haplotype:
    """One inherited copy of a site."""

    left: str
    repeats: int
    right: str


@dataclass(frozen=True)
class Panel:
    """A small genome and its microsatellites, in genome order."""

    genome: dict[str, str]
    sites: list[Site]

    def write_loci(self, path: Path) -> Path:
        """Write the loci as a MiMSI list."""
        lines = [list_line(site.locus, self.genome[site.locus.contig]) for site in self.sites]
        with atomic_file(path) as partial:
            partial.write_text("".join(lines), encoding="ascii")
        return path

    def write_fasta(self, path: Path) -> Path:
        """Write the genome with its index."""
        records = [f">{name}\n{sequence}\n" for name, sequence in self.genome.items()]
        with atomic_file(path) as partial:
            partial.write_text("".join(records), encoding="ascii")
        pysam.faidx(str(path))
        return path

    def germline(self, patient: int) -> list[tuple[Haplotype, Haplotype]]:
        """The two haplotypes of a patient at every site. The number is the patient's seed."""
        rng = np.random.default_rng([patient, len(self.sites)])
        return [(_inherit(site, rng), _inherit(site, rng)) for site in self.sites]


def make_panel(loci: int, seed: int = 0, spacing_bp: int = 1000) -> Panel:
    """A panel of `loci` microsatellites, `spacing_bp` apart, over three contigs."""
    rng = np.random.default_rng([seed, loci])
    spacing_bp = max(spacing_bp, 2 * FLANK_BP + MAX_LOCUS_BP)
    genome: dict[str, str] = {}
    sites: list[Site] = []
    for contig, share in zip(_CONTIGS, np.array_split(np.arange(loci), len(_CONTIGS)), strict=True):
        pieces = [_random_bases(spacing_bp, rng)]
        for index in range(1, len(share) + 1):
            site = _make_site(contig, index * spacing_bp + FLANK_BP, rng)
            region = site.left + site.unit * site.repeats + site.right
            pieces += [region, _random_bases(spacing_bp - len(region), rng)]
            sites.append(site)
        genome[contig] = "".join(pieces)
    return Panel(genome, sites)


def base_codes(count: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Random bases as ASCII codes."""
    return np.frombuffer(BASES.encode(), np.uint8)[rng.integers(4, size=count, dtype=np.uint8)]


def _random_bases(count: int, rng: np.random.Generator) -> str:
    return base_codes(count, rng).tobytes().decode()


def _other_base(base: str, rng: np.random.Generator) -> str:
    return BASES.replace(base, "")[rng.integers(3)]


def _make_site(contig: str, start: int, rng: np.random.Generator) -> Site:
    unit_bp = int(rng.choice(list(_SHAPES), p=[shape[0] for shape in _SHAPES.values()]))
    _, fewest, further = _SHAPES[unit_bp]
    repeats = min(fewest + int(rng.geometric(1 / (1 + further))) - 1, 30 // unit_bp)
    unit = _random_bases(unit_bp, rng)
    while unit in (unit + unit)[1:-1]:
        unit = _random_bases(unit_bp, rng)
    # Flanks must not continue the repeat.
    left = _random_bases(FLANK_BP - 1, rng) + _other_base(unit[-1], rng)
    right = _other_base(unit[0], rng) + _random_bases(FLANK_BP - 1, rng)

    stutter = 0.03 * (repeats / 10) ** 2.5 / unit_bp**0.5 * rng.lognormal(0, 0.25)
    variant_share = min(0.5, 0.06 * (repeats / fewest) ** 2.5)
    flanks = left + right
    snps = [
        (int(offset), _other_base(flanks[offset], rng), rng.uniform(0.05, 0.5))
        for offset in np.flatnonzero(rng.random(len(flanks)) < _SNP_SITES_PER_BP)
    ]
    locus = Locus(contig, start, start + unit_bp * repeats, unit_bp)
    return Site(locus, left, unit, right, stutter, variant_share, snps)


def _inherit(site: Site, rng: np.random.Generator) -> Haplotype:
    flanks = site.left + site.right
    for offset, base, frequency in site.snps:
        if rng.random() < frequency:
            flanks = flanks[:offset] + base + flanks[offset + 1 :]
    repeats = site.repeats
    if rng.random() < site.variant_share:
        repeats += int(rng.choice([-1, 1]) * min(rng.geometric(0.65), repeats // 3))
    return Haplotype(flanks[:FLANK_BP], repeats, flanks[FLANK_BP:])
