"""Tiny real BAM and CRAM files, and a reads model that needs no download."""

import pysam

from ngs_msi.architecture import Architecture
from ngs_msi.pairing import PairedLocus
from ngs_msi.stacks import Stack


def write_bam(path, reads, contigs=None):
    """Write and index reads, each a dict of `start`, `cigar` and any other field."""
    lengths = contigs or {"1": 100_000}
    header = pysam.AlignmentHeader.from_references(list(lengths), list(lengths.values()))
    with pysam.AlignmentFile(str(path), "wb", header=header) as bam:
        for number, fields in enumerate(sorted(reads, key=lambda fields: fields["start"])):
            read = pysam.AlignedSegment(header)
            read.query_name = fields.get("name", f"{path.stem}{number}")
            read.reference_id = 0
            read.reference_start = fields["start"]
            read.cigarstring = fields["cigar"]
            read.flag = fields.get("flag", 0)
            read.mapping_quality = fields.get("mapq", 60)
            read.query_sequence = "A" * read.infer_query_length()
            bam.write(read)
    pysam.index(str(path))
    return path


def rewrite_bam(source, path, change=None, *, keep=None, header=None, times=None):
    """Copy a BAM. `change` edits each read, `keep` filters, and `header` edits the header text.

    `times` says how often a read is written.
    """
    with pysam.AlignmentFile(str(source)) as old:
        text = header(str(old.header)) if header else str(old.header)
        with pysam.AlignmentFile(
            str(path),
            "wb",
            header=pysam.AlignmentHeader.from_text(text),
            format_options=[b"level=1"],
        ) as new:
            for read in filter(keep, old):
                if change:
                    change(read)
                for _ in range(times(read) if times else 1):
                    new.write(read)
    pysam.index(str(path))
    return path


def with_overlapping_mates(source, path):
    """The same molecules, each read whole from both ends."""

    def pair_up(read):
        read.flag |= 0x41

    def turn_round(read):
        read.flag ^= 0xD0

    first = rewrite_bam(source, path.with_suffix(".1.bam"), pair_up)
    second = rewrite_bam(first, path.with_suffix(".2.bam"), turn_round)
    pysam.merge(str(path), str(first), str(second))
    pysam.index(str(path))
    return path


def to_cram(bam, fasta, path, *options):
    pysam.view("-C", "-T", str(fasta), *options, "-o", str(path), str(bam), catch_stdout=False)
    pysam.index(str(path))
    return path


def lengths_only(panel, tumor, normal):
    """Loci with the lengths of `simulate_lengths`, and no rows for a network."""
    return [
        PairedLocus(site.locus, Stack(None, None, in_tumor), Stack(None, None, in_normal))
        for site, in_tumor, in_normal in zip(panel.sites, tumor, normal, strict=True)
    ]


def counting_network():
    """The real architecture, tiny, with weights set to count the tumour's extra gap bases."""
    import torch

    from ngs_msi.network import ReadNetwork

    network = ReadNetwork(Architecture(stem=2, trunk=2, hidden=(1, 1, 1), dense=2, embedding=2))
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.zero_()
        network.stem.weight[0, 0, 1, 1] = 1  # the CIGAR channel
        network.blocks[2].first.weight[0, 0, 1:, 1:] = 1
        network.blocks[2].second.weight[0, 0, 1, 1] = 1
        by_sample = network.dense.weight.view(2, 2, 2, -1)  # unit, channel, sample, cell
        by_sample[0, 0, 0] = by_sample[1, 0, 1] = 1
        network.embed.weight.copy_(torch.eye(2))
        network.head.classifier.weight.copy_(torch.tensor([[0.25, -0.25]]))
        network.head.classifier.bias.fill_(-6)
    return network.eval()


def counting_bundle(folder, *, slim=False, **changes):
    """A reads model in the new `folder`. It calls `simulate_pair`'s cases correctly."""
    from ngs_msi.training.bundling import write_bundle

    folder.mkdir(parents=True, exist_ok=True)
    facts = {"origin": "weights set for tests", "validation": {"auc_low": 1, "sensitivity": 1}}
    return write_bundle(
        counting_network(),
        folder,
        name="counting",
        panel="no panel",
        synthetic=True,
        slim=slim,
        **facts | changes,
    )


def _spell_out_matches(read):
    read.cigartuples = [(7 if op == 0 else op, length) for op, length in read.cigartuples]


def _clip_three_in_ten(read):
    if read.reference_start % 10 < 3 and read.cigartuples[0][0] != 4:
        bases = read.query_sequence
        read.cigartuples = [(4, 20), *read.cigartuples]
        read.query_sequence = "C" * 20 + bases


def _scatter_gaps(read):
    """Moves each gap a little way into its repeat, which is at least ten bases long."""
    if len(read.cigartuples) == 3 and read.cigartuples[1][0] in (1, 2):
        (_, before), gap, (_, after) = read.cigartuples
        step = min(read.reference_start % 8, after - 1)
        read.cigartuples = [(0, before + step), gap, (0, after - step)]


def _mapq_as_star(read):
    read.mapping_quality = 255 if read.mapping_quality == 60 else read.mapping_quality


def _mapq_as_bowtie(read):
    read.mapping_quality = round(read.mapping_quality * 0.7)


def _forward(read):
    read.is_reverse = False


def _reverse(read):
    read.is_reverse = True


REWRITES = {
    "= for M": _spell_out_matches,
    "soft clips": _clip_three_in_ten,
    "gaps not left-aligned": _scatter_gaps,
    "MAPQ 255": _mapq_as_star,
    "MAPQ 42": _mapq_as_bowtie,
    "one strand": _forward,
    "the other strand": _reverse,
}
"""Changes for `rewrite_bam` that must not change a call."""
