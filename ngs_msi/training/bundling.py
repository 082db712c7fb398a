"""Writes a trained network as a bundle, with slim copies where they prove faithful."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from msi_core.bundle import DEFAULT_NETWORK, Bundle, NetworkSpec, seal_bundle
from msi_core.training.export import export_network
from ngs_msi.architecture import ReadsModel, SlimNetwork
from ngs_msi.encoding import CHANNELS
from ngs_msi.loci import MAX_LOCUS_BP
from ngs_msi.network import ReadNetwork
from ngs_msi.settings import Encoding
from ngs_msi.simulation.varied import varied_items
from ngs_msi.training.slimming import narrowed, sideways, without_idle_channels
from ngs_msi.training.splitting import with_split_layers

_SLIM_COLUMNS = (16, 20, 24, 28, MAX_LOCUS_BP)
_MARGIN_COLUMNS = 4  # of padding: past it, MiMSI's maps barely feel the locus
_MAX_SLIM_ERROR = 0.3  # root mean square, in a locus's logit; MiMSI's vary by about 16
_BATCH = 8
_CPU_BATCH = 5  # divides the ten resamples of a locus; twice as many would only take memory


def write_bundle(
    network: ReadNetwork,
    folder: Path,
    *,
    name: str,
    panel: str,
    origin: str,
    licence: str = "",
    encoding: Encoding | None = None,
    validation: Mapping[str, float] | None = None,
    synthetic: bool = False,
    slim: bool = True,
) -> Bundle:
    """Write into the existing, empty `folder`."""
    networks = {DEFAULT_NETWORK: _export(network, folder, DEFAULT_NETWORK)}
    parts = []
    for copy, max_locus_bp in _faithful_copies(network) if slim else ():
        part = f"slim{copy.architecture.columns}"
        networks[part] = _export(copy, folder, part)
        parts.append(
            SlimNetwork(name=part, architecture=copy.architecture, max_locus_bp=max_locus_bp)
        )
    model = ReadsModel(
        architecture=network.architecture,
        slim=tuple(parts),
        panel=panel,
        origin=origin,
        licence=licence,
        encoding=encoding,
        validation=dict(validation or {}),
    )
    return seal_bundle(
        folder, kind="reads", name=name, networks=networks, spec=model, synthetic=synthetic
    )


def _export(network: ReadNetwork, folder: Path, name: str) -> NetworkSpec:
    sizes = network.architecture
    shape = (2, CHANNELS, 2 * sizes.reads, sizes.columns)
    return export_network(
        network,
        folder,
        name=name,
        probe=np.random.default_rng(0).standard_normal(shape, dtype=np.float32),
        # Int8 moves a locus's logit by several units: the signal is a small difference of sums.
        fast_paths=("bfloat16",),
        cpu_batch=_CPU_BATCH,
    )


def _faithful_copies(network: ReadNetwork) -> Iterator[tuple[ReadNetwork, int]]:
    """Slim copies, narrowest first, each with the longest locus that it takes."""
    items, lengths = varied_items(network.architecture.reads)
    inputs = torch.from_numpy(items)
    batches = inputs.split(_BATCH)
    slim = with_split_layers(sideways(without_idle_channels(network, batches)), batches)
    exact = _logits(network, inputs)
    copies = []
    shortest = 0
    for columns in _SLIM_COLUMNS:
        longest = columns if columns == MAX_LOCUS_BP else columns - _MARGIN_COLUMNS
        served = torch.from_numpy((lengths > shortest) & (lengths <= longest))
        copy = narrowed(slim, columns)
        errors = _logits(copy, inputs[served, ..., :columns]) - exact[served]
        if errors.square().mean().sqrt() <= _MAX_SLIM_ERROR:
            copies.append((copy, longest))
            shortest = longest
    if shortest == MAX_LOCUS_BP:
        yield from copies


def _logits(network: ReadNetwork, inputs: Tensor) -> Tensor:
    batches = inputs.contiguous(memory_format=torch.channels_last).split(_BATCH)
    with torch.no_grad():
        return torch.cat([network(batch)[:, 1] for batch in batches])
