"""`train segmenter`: from a sheet of images and masks to a bundle with its figures."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

from msi_core import atomic
from msi_core.bundle import Bundle, NetworkFiles, open_bundle
from msi_core.fingerprint import digest
from msi_core.progress import Progress, silent
from msi_core.runtime import Compute
from msi_core.torch_network import load_weights
from msi_core.training.checkpoints import checkpoint_beside
from msi_core.training.loop import fit
from wsi_msi.segmenter.network import build_unet
from wsi_msi.segmenter.segment import Region, Segmenter, SegmenterSpec
from wsi_msi.training.segmenter.evaluate import Figures, evaluate
from wsi_msi.training.segmenter.export import export_segmenter, seal
from wsi_msi.training.segmenter.mistakes import find_mistakes
from wsi_msi.training.segmenter.muon import Muon
from wsi_msi.training.segmenter.settings import SegmenterSettings
from wsi_msi.training.segmenter.sheet import read_dataset
from wsi_msi.training.segmenter.task import SegmenterTask


def train_segmenter(
    sheet: Path, out: Path, settings: SegmenterSettings, progress: Progress = silent
) -> tuple[Bundle, Figures]:
    """Train on the sheet's training cases, write the bundle `out`, and measure it on the rest.

    An interrupted run resumes from its last epoch when it is started again unchanged.
    """
    atomic.require_vacant(out)
    start = open_bundle(settings.start_from, "segmenter") if settings.start_from else None
    data = read_dataset(sheet, settings.test_share, settings.seed)
    training = {
        "images": len(data.train),
        "data_checksum": data.checksum,
        "started_from": start.weights_checksum if start else None,
        "settings": settings.model_dump(mode="json", exclude={"start_from"}),
    }
    unet = _initial_unet(start, settings.seed)
    mistakes = []
    if start:
        segment = Segmenter(start, Compute(device="cpu")).segment
        rng = np.random.default_rng(settings.seed)
        mistakes = find_mistakes(segment, data.train, rng, progress)
    task = SegmenterTask(data.train, settings, mistakes)
    checkpoint = checkpoint_beside(out, digest(training))
    unet.to(memory_format=torch.channels_last)  # a third faster
    fit(unet, task, settings.loop(), checkpoint=checkpoint, optimizer=Muon, progress=progress)
    unet.to(memory_format=torch.contiguous_format)
    if start:
        _mix_in(unet, _initial_unet(start, settings.seed), settings.start_share)
    with torch.no_grad():
        biases = unet.get_parameter("segmentation_head.0.bias")
        biases[Region.MARKER] += settings.marker_bias
        biases[Region.BACKGROUND] += settings.background_bias

    with atomic.atomic_folder(out) as folder:
        network, agreement = export_segmenter(unet, task.crops, folder, settings)
        draft = seal(folder, out.name, network, SegmenterSpec(mpp=settings.mpp))
        figures = evaluate(Segmenter(draft, Compute(device="cpu")).segment, data.test, progress)
        validation = {**figures.model_dump(), "int8_agreement": agreement}
        spec = SegmenterSpec(mpp=settings.mpp, training=training, validation=validation)
        seal(folder, out.name, network, spec)
        atomic.write_text(folder / "README.md", _card(out.name, len(data.train), figures))
    checkpoint.unlink()
    return open_bundle(out), figures


def _initial_unet(start: Bundle | None, seed: int) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        unet = build_unet()
    if start:
        load_weights(unet, NetworkFiles.of(start.folder).weights)
    return unet


def _mix_in(unet: nn.Module, start: nn.Module, share: float) -> None:
    """A mean of the two keeps much of what was learnt, and does better on other labs' slides."""
    before = start.state_dict()
    for name, weights in unet.state_dict().items():
        if weights.is_floating_point():
            weights.lerp_(before[name].to(weights.device), share)


def _card(name: str, trained_on: int, figures: Figures) -> str:
    lines = [
        f"# {name}",
        "",
        f"A U-Net for background, tissue and marker, trained on {trained_on} images.",
        "",
    ]
    if not figures.images:
        return "\n".join([*lines, "No image was kept out of training, so it is not validated.", ""])
    lines += [f"| On {figures.images} images kept out of training | Share |", "|---|---|"]
    lines += [f"| {figure} | {share:.4f} |" for figure, share in figures.shares.items()]
    return "\n".join([*lines, ""])
