"""Writes a trained torch module as a bundle's network: weights, graphs and a self-check."""

import io
import json
import logging
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import nn

from msi_core import telemetry
from msi_core.bundle import DEFAULT_NETWORK, FastPath, NetworkFiles, NetworkSpec
from msi_core.compiled_network import CompiledNetwork
from msi_core.errors import MsiError
from msi_core.runtime import probe_error

_INPUT = "input"
_HALF_FROM_ELEMENTS = 4096


def export_network(
    module: nn.Module,
    folder: Path,
    *,
    probe: NDArray[Any],
    name: str = DEFAULT_NETWORK,
    calibration: Sequence[NDArray[Any]] = (),
    keep_float: Sequence[str] = (),
    fast_paths: Sequence[FastPath] = ("int8", "bfloat16"),
    probe_tolerance: float | None = None,
    cpu_batch: int = 1,
    store_half: bool = False,
) -> NetworkSpec:
    """Write one network's files into `folder`, and return what `seal_bundle` needs.

    The caller then measures the fast paths on real inputs, and drops those that stray.

    Args:
        probe: A small batch, stored for the self-check, so generated and never a patient's.
        calibration: Real batches that set int8's ranges. Without any there is no int8 path.
        keep_float: Patterns for the names of ONNX nodes that int8 leaves alone.
        probe_tolerance: By default, twice the error that int8 makes on this machine, or
            without int8 a fiftieth of the probe's answers.
        store_half: Round the large weights to float16, in `module` too, to halve the file.
    """
    files = NetworkFiles.of(folder, name)
    module.cpu().eval()
    _save_weights(module, files.weights, store_half)
    example = torch.tensor(probe)
    with torch.no_grad():
        answers = module(example).contiguous().numpy()
    arrays = {"input": np.ascontiguousarray(probe), "output": answers}
    files.probe.write_bytes(safetensors.numpy.save(arrays))
    graph = _trace(module, example[:cpu_batch], fold=False)
    _point_at_weights(graph, files.weights)
    files.float_graph.write_bytes(graph.SerializeToString())

    paths = tuple(path for path in fast_paths if path != "int8" or len(calibration))
    spec = NetworkSpec(input_shape=probe.shape[1:], cpu_batch=cpu_batch, fast_paths=paths)
    scale = float(np.sqrt(np.mean(answers**2)))
    if not probe_error(CompiledNetwork(files, spec, "float32", 1), files) <= 1e-3 * scale:
        raise MsiError("this network compiles to a graph that gives other answers than torch")
    tolerance = scale / 50
    if "int8" in paths:
        folded = _trace(module, example[:cpu_batch], fold=True)
        onnx.save(_quantise(folded, calibration, keep_float), files.int8_graph)
        tolerance = 2 * probe_error(CompiledNetwork(files, spec, "int8", 1), files)
    return spec.model_copy(update={"probe_tolerance": probe_tolerance or tolerance})


def _save_weights(module: nn.Module, path: Path, store_half: bool) -> None:
    weights = {}
    for key, tensor in module.state_dict().items():
        large = tensor.is_floating_point() and tensor.numel() >= _HALF_FROM_ELEMENTS
        weights[key] = (tensor.half() if store_half and large else tensor).contiguous().clone()
    module.load_state_dict(weights)
    path.write_bytes(safetensors.torch.save(weights))  # its own writer hides a full disk


def _trace(module: nn.Module, example: torch.Tensor, *, fold: bool) -> Any:
    """The module as ONNX. Unless folded, its tensors keep the names and values of the weights."""
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Torch's newer exporter takes ten times as long and, unfolded, repeats tensor names.
        torch.onnx.export(
            module,
            (example,),
            buffer,
            dynamo=False,
            do_constant_folding=fold,
            input_names=[_INPUT],
            dynamic_axes={_INPUT: {0: "batch"}},
            opset_version=17,
        )
    return onnx.load_from_string(buffer.getvalue())


def _point_at_weights(model: Any, weights: Path) -> None:
    """Replace the graph's tensors by references into the safetensors file, to store them once.

    That file is an 8-byte length, a JSON index of that length, and raw little-endian tensors.
    """
    with weights.open("rb") as file:
        index_bytes = int.from_bytes(file.read(8), "little")
        index = json.loads(file.read(index_bytes))
    for tensor in model.graph.initializer:
        if tensor.name not in index:
            continue
        entry = index[tensor.name]
        start, end = entry["data_offsets"]
        onnx.external_data_helper.set_external_data(
            tensor, weights.name, 8 + index_bytes + start, end - start
        )
        tensor.ClearField("raw_data")
        if entry["dtype"] == "F16":
            used_as, tensor.name = tensor.name, f"{tensor.name}.half"
            tensor.data_type = onnx.TensorProto.FLOAT16
            cast = onnx.helper.make_node(
                "Cast", [tensor.name], [used_as], to=onnx.TensorProto.FLOAT
            )
            model.graph.node.insert(0, cast)


def _quantise(model: Any, batches: Sequence[NDArray[Any]], keep_float: Sequence[str]) -> Any:
    telemetry.switch_off()
    # NNCF imports this, which then complains of having no GPU.
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    import nncf

    nncf.set_log_level(logging.ERROR)
    with redirect_stdout(io.StringIO()), warnings.catch_warnings():  # it draws bars of its own
        warnings.simplefilter("ignore")
        return nncf.quantize(
            model,
            nncf.Dataset([{_INPUT: batch} for batch in batches]),
            subset_size=len(batches),
            ignored_scope=nncf.IgnoredScope(patterns=list(keep_float)),
            # Without VNNI a CPU adds pairs of products in 16 bits. Seven-bit weights cannot
            # overflow that, so every CPU gives the same answer.
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                overflow_fix=nncf.OverflowFix.ENABLE
            ),
        )
