"""The CPU path: a bundle's ONNX graph, compiled by OpenVINO."""

import queue
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from msi_core import compile_cache, telemetry
from msi_core.bundle import FastPath, NetworkFiles, NetworkSpec
from msi_core.fingerprint import digest

telemetry.switch_off()
import openvino  # noqa: E402

_CORE = openvino.Core()
# A process's first look at a tensor sets up the link to numpy. Two threads at once deadlock in it.
_ = openvino.Tensor(openvino.Type.f32, [1]).data


def cpu_supports(path: FastPath) -> bool:
    """Whether this CPU has instructions for a path. Emulated, it is slower than float32."""
    capabilities = _CORE.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return {"int8": "INT8", "bfloat16": "BF16"}[path] in capabilities


class CompiledNetwork:
    """One single-threaded stream for each caller, all at one batch shape.

    So an item meets the same arithmetic whatever the thread count or its neighbours.
    """

    def __init__(
        self,
        files: NetworkFiles,
        spec: NetworkSpec,
        path: FastPath | Literal["float32"],
        threads: int,
        checksum: str | None = None,
    ) -> None:
        """With a `checksum` that stands for these files, the compiled form is cached."""
        self.numeric_path: str = path
        self.batch_size = spec.cpu_batch
        graph = files.int8_graph if path == "int8" else files.float_graph
        options = {
            "INFERENCE_PRECISION_HINT": "bf16" if path == "bfloat16" else "f32",
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
            # Pinned, every worker process would take the same first cores.
            "ENABLE_CPU_PINNING": False,
        }
        compiled = _compile(graph, [spec.cpu_batch, *spec.input_shape], options, checksum)
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for _ in range(threads):
            self._idle.put(compiled.create_infer_request())

    def __call__(self, items: NDArray[Any]) -> NDArray[np.float32]:
        request = self._idle.get()
        try:
            outputs = []
            for start in range(0, len(items), self.batch_size):
                batch = items[start : start + self.batch_size]
                slots = request.get_input_tensor().data
                slots[: len(batch)] = batch
                slots[len(batch) :] = 0
                request.infer(share_outputs=True)
                outputs.append(request.get_output_tensor().data[: len(batch)].astype(np.float32))
            return np.concatenate(outputs)
        finally:
            self._idle.put(request)


def _compile(graph: Path, shape: list[int], options: dict[str, Any], checksum: str | None) -> Any:
    # The nodes of a cluster share a cache, but not always a kind of CPU.
    cpu = [
        _CORE.get_property("CPU", "FULL_DEVICE_NAME"),
        np.show_config("dicts")["SIMD Extensions"],
    ]
    key = digest(checksum, graph.name, options, cpu, openvino.get_version())
    if checksum and (kept := compile_cache.recall(key)):
        return _CORE.import_model(kept, "CPU", options)
    model = _CORE.read_model(graph)
    model.reshape(shape)
    compiled = _CORE.compile_model(model, "CPU", options)
    if checksum:
        compile_cache.keep(key, compiled.export_model().getvalue())
    return compiled
