import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from msi_core.errors import InputError, MsiError
from msi_core.mil import bag_logit
from msi_core.runtime import Compute
from ngs_msi.architecture import Architecture
from ngs_msi.encoding import BagEncoder
from ngs_msi.loci import read_loci
from ngs_msi.network import ReadNetwork
from ngs_msi.pairing import read_pair
from ngs_msi.scoring import Scorer
from ngs_msi.training import mimsi
from ngs_msi.training.checkpoint import _LAYERS, read_checkpoint
from ngs_msi.training.slimming import narrowed, sideways, without_idle_channels
from ngs_msi.training.splitting import with_split_layers
from ngs_msi.weights import find_model
from tests.builders.reads import counting_bundle, counting_network

CPU = Compute(threads=1, device="cpu")


@pytest.fixture(scope="module")
def slim(tmp_path_factory):
    return counting_bundle(tmp_path_factory.mktemp("slim"), slim=True)


@pytest.fixture(scope="module")
def encoder(lab):
    loci = read_pair(lab.sequence(purity=0.04, instability=1), lab.normal, read_loci(lab.loci)).loci
    return BagEncoder(loci, reads=100, bags=10, seed=0, like_mimsi=False)


def with_error(scorer, error):
    """The scorer, with `error(count)` added to every locus logit of its fast route."""

    def spoilt(network):
        def run(items):
            return network(items) + np.outer(error(len(items)), [0, 1])

        run.batch_size = network.batch_size
        return run

    scorer._fastest.networks = [spoilt(network) for network in scorer._fastest.networks]
    return scorer


def test_every_route_gives_the_logits_of_torch(slim, encoder):
    items = torch.tensor(np.stack([encoder.items(n) for n in range(len(encoder.loci))]))
    with torch.no_grad():
        expected = [float(bag_logit(counting_network()(items[:, draw]))) for draw in (0, 9)]
    for precision, prefix in (("auto", "slim-"), ("float32", "float32")):
        found = Scorer(slim, CPU.model_copy(update={"precision": precision})).score(encoder, 0.95)
        assert found.numeric_path.startswith(prefix)
        assert found.bag.summary().logits[::9] == pytest.approx(expected, abs=0.05)


def test_the_audit_removes_a_bias_and_rejects_noise(slim, encoder):
    exact = Scorer(slim, CPU.model_copy(update={"precision": "float32"})).score(encoder, 0.95)
    biased = with_error(Scorer(slim, CPU), lambda count: np.full(count, 3.0)).score(encoder, 0.95)
    assert biased.numeric_path.startswith("slim")
    assert biased.interval.score == pytest.approx(exact.interval.score, abs=1e-3)
    rng = np.random.default_rng(0)
    for error in (lambda count: rng.normal(0, 9, count), lambda count: np.full(count, np.nan)):
        noisy = with_error(Scorer(slim, CPU), error).score(encoder, 0.95)
        assert noisy.numeric_path.endswith("float32")
        assert noisy.interval.score == pytest.approx(exact.interval.score, abs=1e-6)


def test_slimming_drops_dead_channels_and_keeps_the_answers():
    torch.manual_seed(0)
    network = ReadNetwork(Architecture(reads=4, stem=4, trunk=8, hidden=(16,) * 4, dense=8))
    with torch.no_grad():
        for block in network.blocks:
            block.first.bias[::2] = -1000
    items = torch.randn(12, 3, 8, 40)
    pruned = without_idle_channels(network, items.split(4))
    assert pruned.architecture.hidden == (8,) * 4
    assert narrowed(pruned, 20)(items[..., :20]).shape == (12, 2)
    torch.testing.assert_close(narrowed(pruned, 40)(items), network(items), atol=0.02, rtol=0)


def test_layers_of_low_rank_are_split_without_loss():
    torch.manual_seed(0)
    network = ReadNetwork(Architecture(reads=4, stem=16, trunk=16, hidden=(16,) * 3, dense=32))
    with torch.no_grad():
        for layer in (part for block in network.blocks for part in (block.first, block.second)):
            halves = torch.randn(16, 3, 5), torch.randn(5, 16, 3)
            layer.weight.copy_(torch.einsum("ocr,riy->oiyc", *halves) / 20)
        network.dense.weight.copy_(torch.randn(32, 5) @ torch.randn(5, 320) / 20)
    items = torch.randn(24, 3, 8, 40)
    split = with_split_layers(sideways(network), items.split(8))
    assert list(split.architecture.ranks.values()) == [8] * 7
    unseen = torch.randn(4, 3, 8, 40)
    torch.testing.assert_close(narrowed(split, 40)(unseen), network(unseen), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("reads", "pooling"), [(50, "mean"), (2, "attention")])
def test_a_checkpoint_names_its_own_depth_and_pooling(tmp_path, reads, pooling):
    network = ReadNetwork(Architecture(reads=reads, pooling=pooling))
    theirs = {"downsample_2.0.bias": torch.zeros(128)}
    for key, tensor in network.state_dict().items():
        layer, _, part = key.rpartition(".")
        theirs[f"{_LAYERS[layer]}.{part}"] = tensor
    for is_zip in (True, False):
        torch.save(theirs, tmp_path / "x.model", _use_new_zipfile_serialization=is_zip)
        with (tmp_path / "x.model").open("rb") as file:
            found = read_checkpoint(file, "x")
        items = torch.randn(1, 3, 2 * reads, 40)
        assert found.architecture == network.architecture
        torch.testing.assert_close(found(items), network(items))


@given(st.integers(0, 400), st.binary(min_size=1, max_size=4), st.booleans())
def test_a_damaged_checkpoint_is_refused(at, junk, is_zip):
    file = io.BytesIO()
    weights = {f"{_LAYERS['dense']}.weight": torch.zeros(1, 3), "other": [1]}
    torch.save(weights, file, _use_new_zipfile_serialization=is_zip)
    file.seek(at)
    file.write(junk)
    with pytest.raises(InputError, match="not a MiMSI checkpoint"):
        read_checkpoint(io.BytesIO(file.getvalue()), "x")


class _Runs:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_wrong_files_are_refused_and_never_run(tmp_path, monkeypatch):
    monkeypatch.setenv("MSI_SCREEN_CACHE", str(tmp_path / "cache"))
    (tmp_path / "a.whl").write_bytes(b"PK")
    with pytest.raises(InputError, match="SHA-256"):
        mimsi.get_mimsi(tmp_path / "a.whl")
    torch.save({"conv1.0.weight": _Runs(tmp_path / "ran")}, tmp_path / "a.model")
    torch.save({"other": torch.zeros(2)}, tmp_path / "b.model")
    (tmp_path / "c.model").write_text("text")
    early = {"_use_new_zipfile_serialization": False}
    torch.save({"conv1.0.weight": _Runs(tmp_path / "ran")}, tmp_path / "d.model", **early)
    for name in ("a.model", "b.model", "c.model", "d.model"):
        with pytest.raises(InputError, match="not a MiMSI checkpoint"):
            mimsi.get_mimsi(tmp_path / name)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="msi-screen models get mimsi"):
        find_model()


def test_a_failed_download_names_the_other_way(tmp_path, monkeypatch):
    monkeypatch.setenv("MSI_SCREEN_CACHE", str(tmp_path))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    with pytest.raises(MsiError, match="--file WHEEL"):
        mimsi.get_mimsi()
