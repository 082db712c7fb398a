"""Checks that a FASTA is the reference of a file of reads."""

import hashlib
import re
from pathlib import Path

import pysam

from msi_core.errors import InputError
from ngs_msi.loci import contig_key

_PIECE_BP = 1 << 24


def check_reference(
    path: Path, lengths: dict[str, int], reference: Path, *, needs_every_contig: bool
) -> None:
    """A CRAM contig that the FASTA lacks is refused here, before htslib can look elsewhere."""
    if not reference.is_file():
        raise InputError(f"{reference} is not a file; give the reference genome as FASTA")
    try:
        with pysam.FastaFile(str(reference.absolute())) as fasta:
            known = dict(zip(fasta.references, fasta.lengths, strict=True))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{reference} cannot be read as indexed FASTA, plain or from bgzip; run: samtools "
            f"faidx {reference}. If its folder is read-only, index a link to it in another"
        ) from error
    by_key = {contig_key(name): length for name, length in known.items()}
    for name, length in lengths.items():
        is_missing = needs_every_contig and name not in known
        key = contig_key(name)
        # hg19 and GRCh37 differ in the mitochondrion alone, where no locus is used.
        if is_missing or (key != "MT" and by_key.get(key, length) != length):
            raise InputError(
                f"{reference} is not the reference of {path}: it has no contig {name} of "
                f"{length:,} bases. Give the FASTA that the reads were aligned to"
            )


def check_reference_bases(path: Path, header: str, reference: Path) -> None:
    """Compare the contigs with the header's checksums. Slow, so only to explain a failure."""
    with pysam.FastaFile(str(reference.absolute())) as fasta:
        for line in re.findall(r"^@SQ\t(.*)", header, re.MULTILINE):
            tags = {field[:2]: field[3:] for field in line.split("\t")}
            if "M5" in tags and tags["M5"].lower() != _checksum(fasta, tags["SN"]):
                raise InputError(
                    f"{reference} is not the FASTA that {path} was made with: contig "
                    f"{tags['SN']} has other bases. Give as --reference the FASTA whose checksums "
                    f"(samtools dict) are the M5 values in: samtools view -H {path}"
                )


def _checksum(fasta: pysam.FastaFile, contig: str) -> str:
    checksum = hashlib.md5(usedforsecurity=False)
    for start in range(0, fasta.get_reference_length(contig), _PIECE_BP):
        checksum.update(fasta.fetch(contig, start, start + _PIECE_BP).upper().encode())
    return checksum.hexdigest()
