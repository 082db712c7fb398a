"""Writes a trained network for scoring, with only the fast paths that agree with float32."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from scipy.stats import spearmanr

from msi_core.bundle import NetworkFiles, NetworkSpec
from msi_core.compiled_network import CompiledNetwork, cpu_supports
from msi_core.progress import Progress
from msi_core.runtime import probe_error
from msi_core.statistics.auc import auc
from msi_core.threads import map_in_order, usable_cores
from msi_core.training.export import export_network
from wsi_msi.model import Agreement
from wsi_msi.network import SlideNetwork
from wsi_msi.sampling import central_crop
from wsi_msi.settings import Preprocessing
from wsi_msi.synthetic.tissue import tissue_tiles
from wsi_msi.training.slide.bags import TrainingCase
from wsi_msi.training.slide.feeds import in_chunks
from wsi_msi.training.slide.reference import reference_tiles

MOST_SHIFT_IN_SD = 0.15
LEAST_SPEARMAN = 0.99
MOST_AUC_SHIFT = 0.01

_CALIBRATION_SLIDES = 16
_TILES_A_READ = 32
# The heads cost next to nothing, and their features are small differences of large numbers.
_HEADS = r"/members\.\d+/(head/.*|Sub|Div)|.*ReduceMean.*|/Concat.*"
# A frozen encoder's first convolution adds much of int8's error, and gains little speed from it.
_SHARED_STEM = r"/trunk/frozen/layers\.0/Conv"


def export(
    network: SlideNetwork, preprocessing: Preprocessing, cases: Sequence[TrainingCase], folder: Path
) -> NetworkSpec:
    """Write the network's files. int8's ranges come from the tiles of `cases`."""
    slides = [slide for case in cases for slide in case.slides]
    real = [central_crop(t, preprocessing) for t in reference_tiles(slides, _CALIBRATION_SLIDES)]
    side, mpp = preprocessing.input_px, preprocessing.mpp
    probe = [tissue_tiles(1, side, mpp, seed=0, planted=planted) for planted in (False, True)]
    spec = export_network(
        network,
        folder,
        probe=np.concatenate(probe),
        calibration=[np.ascontiguousarray(tile[None]) for tile in real],
        keep_float=[f"{_HEADS}|{_SHARED_STEM}"],
    )
    tiles = central_crop(np.stack(reference_tiles(slides)), preprocessing)
    return _remove_int8_bias(NetworkFiles.of(folder), spec, np.ascontiguousarray(tiles))


def _remove_int8_bias(
    files: NetworkFiles, spec: NetworkSpec, tiles: NDArray[np.uint8]
) -> NetworkSpec:
    """Subtract int8's mean error on `tiles`, which unlike its noise stays in a large bag."""
    exact, fast = (CompiledNetwork(files, spec, path, 1)(tiles) for path in ("float32", "int8"))
    model = onnx.load(files.int8_graph)
    output = model.graph.output[0]
    correction = onnx.numpy_helper.from_array((exact - fast).mean(axis=0), "int8_correction")
    model.graph.initializer.append(correction)
    model.graph.node.append(
        onnx.helper.make_node("Add", [output.name, correction.name], ["logits"])
    )
    output.name = "logits"
    onnx.save(model, files.int8_graph)
    error = probe_error(CompiledNetwork(files, spec, "int8", 1), files)
    return spec.model_copy(update={"probe_tolerance": max(spec.probe_tolerance, 2 * error)})


def check_fast_paths(
    folder: Path,
    spec: NetworkSpec,
    preprocessing: Preprocessing,
    cases: Sequence[TrainingCase],
    float_logits: NDArray[np.float64],
    progress: Progress,
) -> tuple[NetworkSpec, dict[str, Agreement]]:
    """`spec` less the paths that stray or that this CPU cannot try, and what was measured."""
    files, threads = NetworkFiles.of(folder), usable_cores()
    labels = [case.positive for case in cases]
    measured = {}
    for path in filter(cpu_supports, spec.fast_paths):
        network = CompiledNetwork(files, spec, path, threads)
        score = functools.partial(_case_logit, network, preprocessing)
        logits = []
        for logit in map_in_order(score, cases, threads=threads):
            logits.append(logit)
            progress(f"Checking {path}", len(logits), len(cases))
        measured[path] = measure_agreement(float_logits, np.array(logits), labels)
    kept = tuple(path for path, agreement in measured.items() if is_close_enough(agreement))
    if "int8" not in kept:
        files.int8_graph.unlink(missing_ok=True)
    agreements = {str(path): agreement for path, agreement in measured.items()}
    return spec.model_copy(update={"fast_paths": kept}), agreements


def measure_agreement(
    exact: NDArray[np.float64], fast: NDArray[np.float64], labels: Sequence[bool]
) -> Agreement:
    """Compare two paths' logits of the same cases."""
    shifts = np.abs(fast - exact)
    ranks_vary = np.ptp(exact) > 0 and np.ptp(fast) > 0
    return Agreement(
        bags=len(exact),
        cohort_sd=float(exact.std()),
        shift_95=float(np.quantile(shifts, 0.95)),
        shift_worst=float(shifts.max()),
        spearman=float(spearmanr(exact, fast).statistic) if ranks_vary else 0.0,
        auc_shift=abs(auc(fast, labels) - auc(exact, labels)),
    )


def is_close_enough(agreement: Agreement) -> bool:
    """Whether a fast path may stand in for float32."""
    return (
        agreement.shift_95 < MOST_SHIFT_IN_SD * agreement.cohort_sd
        and agreement.spearman >= LEAST_SPEARMAN
        and agreement.auc_shift < MOST_AUC_SHIFT
    )


def _case_logit(
    network: CompiledNetwork, preprocessing: Preprocessing, case: TrainingCase
) -> float:
    logits = []
    for slide in case.slides:
        chunks = map(slide.read, in_chunks(slide.result.tiles, _TILES_A_READ))
        logits.append(np.concatenate([network(central_crop(c, preprocessing)) for c in chunks]))
    return case.pool(logits)
