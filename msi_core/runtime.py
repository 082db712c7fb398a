"""Runs a bundle's network on the fastest numeric path that this machine gets right."""

import ctypes
import math
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from msi_core.bundle import DEFAULT_NETWORK, Bundle, NetworkFiles, NetworkSpec
from msi_core.errors import InputError
from msi_core.records import Record
from msi_core.threads import usable_cores

if TYPE_CHECKING:
    from torch import nn

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "float32"]

_GPU_BATCH_VALUES = 5_000_000  # 32 tiles, 4 of the segmenter's windows, or 128 loci


class Compute(Record):
    """What a network may use. Only the numeric path can move a result, and it is recorded."""

    threads: PositiveInt = Field(default_factory=usable_cores)
    device: Device = "auto"
    precision: Precision = "auto"
    gpu: int = 0


class Network(Protocol):
    """A loaded network. Call it from up to `Compute.threads` threads: each call uses one core."""

    numeric_path: str
    """`int8`, `bfloat16`, `float32`, `cuda-float16` or `cuda-float32`."""
    batch_size: int
    """The number of items that a call handles best. Any number works."""

    def __call__(self, items: NDArray[Any]) -> NDArray[np.float32]: ...


def load_network(
    bundle: Bundle,
    compute: Compute,
    build: Callable[[], nn.Module],
    name: str = DEFAULT_NETWORK,
) -> Network:
    """Load the first path whose answers to the bundle's probe agree with float32 torch.

    `build` makes the untrained torch module. Only the CUDA path calls it, so it should do its
    own importing.
    """
    files = NetworkFiles.of(bundle.folder, name)
    spec = bundle.manifest.networks[name]
    for network in _candidates(files, spec, bundle.weights_checksum, compute, build):
        if probe_error(network, files) <= spec.probe_tolerance:
            return network
    raise InputError(f"{bundle.folder} gives wrong answers to its self-check on this machine")


def probe_error(network: Network, files: NetworkFiles) -> float:
    """The root-mean-square distance from the stored float32 answers."""
    probe = safetensors.numpy.load_file(files.probe)
    return float(np.sqrt(np.mean((network(probe["input"]) - probe["output"]) ** 2)))


def count_gpus(device: Device) -> int:
    """The CUDA devices to use. Asking the driver spares a machine without one torch's import."""
    if device == "cpu":
        return 0
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        gpus = 0
    else:
        import torch

        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if device == "cuda" and not gpus:
        raise InputError("the device is set to cuda, but torch finds no CUDA GPU")
    return gpus


def _candidates(
    files: NetworkFiles,
    spec: NetworkSpec,
    checksum: str,
    compute: Compute,
    build: Callable[[], nn.Module],
) -> Iterator[Network]:
    fast = compute.precision == "auto"
    if count_gpus(compute.device):
        from msi_core.torch_network import TorchNetwork

        device = f"cuda:{compute.gpu}"
        batch = 2 ** int(math.log2(max(_GPU_BATCH_VALUES / math.prod(spec.input_shape), 1)))
        for half in (True, False) if fast else (False,):
            yield TorchNetwork(build(), files.weights, device, half=half, batch_size=batch)
        return
    from msi_core.compiled_network import CompiledNetwork, cpu_supports

    for path in filter(cpu_supports, spec.fast_paths if fast else ()):
        yield CompiledNetwork(files, spec, path, compute.threads, checksum)
    yield CompiledNetwork(files, spec, "float32", compute.threads, checksum)
