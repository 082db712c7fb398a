import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

from msi_core import compile_cache
from msi_core.bundle import NetworkFiles, open_bundle, seal_bundle
from msi_core.errors import InputError
from msi_core.records import Record
from msi_core.runtime import Compute, load_network
from msi_core.threads import map_in_order
from msi_core.torch_network import TorchNetwork
from msi_core.training.export import export_network


class Spec(Record):
    note: str = "tiny"


def build():
    return nn.Sequential(
        nn.Conv2d(3, 32, 3),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.Conv2d(32, 32, 3),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )


ITEMS = np.random.default_rng(0).normal(size=(11, 3, 12, 12)).astype(np.float32)
CPU = Compute(threads=1, device="cpu")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    torch.manual_seed(0)
    module, folder = build(), tmp_path_factory.mktemp("bundle")
    module(torch.tensor(ITEMS) * 3 + 1)  # so that the batch norm is not the identity
    network = export_network(
        module, folder, probe=ITEMS[:4], calibration=[ITEMS], cpu_batch=4, store_half=True
    )
    seal_bundle(folder, kind="slide", name="tiny", networks={"network": network}, spec=Spec())
    return folder, module(torch.tensor(ITEMS)).detach().numpy()


@pytest.fixture
def folder(exported, tmp_path):
    return shutil.copytree(exported[0], tmp_path / "copy")


def test_float32_agrees_with_torch(exported, folder):
    compute = Compute(device="cpu", precision="float32")
    network = load_network(open_bundle(folder), compute, build)
    assert network.numeric_path == "float32"
    np.testing.assert_allclose(network(ITEMS), exported[1], atol=1e-5)


def test_the_torch_path_loads_the_same_weights(exported, folder):
    network = TorchNetwork(build(), NetworkFiles.of(folder).weights, "cpu", half=False)
    np.testing.assert_allclose(network(ITEMS), exported[1], atol=1e-6)


def test_int8_is_close_and_the_same_whatever_the_threads_and_neighbours(exported, folder):
    alone = load_network(open_bundle(folder), CPU, build)
    shared = load_network(open_bundle(folder), Compute(threads=3, device="cpu"), build)
    one_by_one = np.concatenate(list(map_in_order(shared, ITEMS[:, None], threads=3)))
    assert alone.numeric_path == "int8"
    np.testing.assert_array_equal(alone(ITEMS), one_by_one)
    np.testing.assert_allclose(one_by_one, exported[1], atol=0.02)


def test_a_fast_path_that_fails_the_self_check_is_not_used(folder):
    network = open_bundle(folder).manifest.networks["network"]
    strict = {"network": network.model_copy(update={"probe_tolerance": 1e-6})}
    bundle = seal_bundle(folder, kind="slide", name="tiny", networks=strict, spec=Spec())
    assert load_network(bundle, CPU, build).numeric_path == "float32"


def test_altered_weights_are_refused(folder):
    weights = NetworkFiles.of(folder).weights
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    with pytest.raises(InputError, match="damaged or altered"):
        open_bundle(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"synthetic": True}, "has been altered"), ({"format_version": 99}, "newer msi-screen")],
)
def test_an_edited_or_newer_manifest_is_refused(folder, change, message):
    manifest = folder / "model.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=message):
        open_bundle(folder)


def test_a_bundle_of_another_kind_is_refused(folder):
    with pytest.raises(InputError, match="a reads model is needed"):
        open_bundle(folder, "reads")


FIRST_LOOK_FROM_TWO_THREADS = """
import operator, threading, time
from functools import partial
from msi_core.compiled_network import openvino
from msi_core.resources import SHIPPED_MODELS
compiled = openvino.Core().compile_model(SHIPPED_MODELS / "segmenter/network.float.onnx", "CPU")
requests = [compiled.create_infer_request() for _ in range(2)]
ours, theirs = (request.get_input_tensor() for request in requests)
other = threading.Thread(target=lambda: (time.sleep(0.05), theirs.data))
other.start()
# Hold the interpreter lock until the other thread wants it, then look with no bytecode between.
list(map(operator.call, [partial(sum, range(20_000_000)), partial(getattr, ours, "data")]))
other.join()
print("no deadlock")
"""


def test_two_networks_may_start_at_once():
    command = [sys.executable, "-c", FIRST_LOOK_FROM_TWO_THREADS]
    assert subprocess.check_output(command, timeout=60, text=True) == "no deadlock\n"


@pytest.fixture
def compiled_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MSI_SCREEN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "compiled"


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_a_cached_network_gives_the_very_same_answers(folder, compiled_cache, precision):
    bundle, compute = open_bundle(folder), Compute(device="cpu", precision=precision)
    fresh = load_network(bundle, compute, build)(ITEMS)
    for graph in folder.glob("*.onnx"):
        graph.unlink()  # so only the cache can answer
    np.testing.assert_array_equal(load_network(bundle, compute, build)(ITEMS), fresh)


def test_a_damaged_cache_entry_is_compiled_again(folder, compiled_cache):
    fresh = load_network(open_bundle(folder), CPU, build)(ITEMS)
    (entry,) = compiled_cache.iterdir()
    damaged = entry.read_bytes()[:-100]
    entry.write_bytes(damaged)
    np.testing.assert_array_equal(load_network(open_bundle(folder), CPU, build)(ITEMS), fresh)
    assert len(entry.read_bytes()) > len(damaged)


def test_a_cache_that_cannot_be_written_is_done_without(exported, folder, compiled_cache):
    compiled_cache.parent.write_text("a file, not a folder")
    network = load_network(open_bundle(folder), Compute(device="cpu", precision="float32"), build)
    np.testing.assert_allclose(network(ITEMS), exported[1], atol=1e-4)


def test_the_cache_drops_its_oldest_entries(compiled_cache, monkeypatch):
    monkeypatch.setattr(compile_cache, "MOST_BYTES", 2500)
    for age, key in enumerate("abc"):
        compile_cache.keep(key, key.encode() * 1000)
        os.utime(compiled_cache / key, (age, age))
    assert [compile_cache.recall(key) for key in "abc"] == [None, b"b" * 1000, b"c" * 1000]
