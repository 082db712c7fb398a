import copy

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from msi_core.bundle import NetworkFiles
from msi_core.compiled_network import CompiledNetwork
from msi_core.errors import InputError
from msi_core.progress import silent
from tests.builders.training_cohorts import cached_slide, tiny_recipe
from wsi_msi.model import SlideModel
from wsi_msi.synthetic.tissue import tissue_tiles
from wsi_msi.training.slide import winograd
from wsi_msi.training.slide.augment import augment
from wsi_msi.training.slide.bags import TrainingCase
from wsi_msi.training.slide.compile import export, is_close_enough, measure_agreement
from wsi_msi.training.slide.ensemble import Ensemble
from wsi_msi.training.slide.feeds import PixelFeed
from wsi_msi.training.slide.folding import folded
from wsi_msi.training.slide.initial import initial_network
from wsi_msi.training.slide.learner import BagLearner, BagTask, group_offsets
from wsi_msi.training.slide.settings import Jitter

END_TO_END = {
    "architecture.frozen": "none",
    "architecture.dropout": 0,
    "preprocessing.input_px": 48,
}
NO_JITTER = Jitter(brightness=0, contrast=0, saturation=0, hue=0)


def model_of(recipe):
    return SlideModel(preprocessing=recipe.preprocessing, architecture=recipe.architecture)


def case(folder, seed, positive, *, tiles=6, weight=1.0, group=""):
    pixels = tissue_tiles(tiles, 64, 2.0, seed, planted=positive)
    return TrainingCase(positive, (cached_slide(folder / f"{seed}", pixels, weight=weight),), group)


class SmallChunks(PixelFeed):
    embedded = 0

    def chunk_size(self, device):
        return 4

    def embed(self, trunk, member, items):
        self.embedded += len(items)
        return super().embed(trunk, member, items)


@pytest.mark.parametrize(
    ("encoder", "pooled_layers", "activation_gb", "recomputed"),
    [
        ("test_resnet", ["conv1.0", "act1", "layer2.0"], 1e-9, 10),
        ("test_resnet", ["conv1.0", "layer2.0"], 1.0, 0),
        ("resnet18", ["layer2.0"], 0.011, 8),
    ],
)
def test_chunks_and_folding_give_the_plain_gradient(
    encoder, pooled_layers, activation_gb, recomputed
):
    layers = {"architecture.encoder": encoder, "architecture.pooled_layers": pooled_layers}
    recipe = tiny_recipe(END_TO_END | layers)
    network = initial_network(model_of(recipe), recipe).double()
    for norm in network.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            for values in (norm.weight, norm.running_var):
                torch.nn.init.uniform_(values, 0.5, 1.5)
            for values in (norm.bias, norm.running_mean):
                torch.nn.init.uniform_(values, -0.1, 0.1)
    plain = copy.deepcopy(network)
    tiles = torch.tensor(tissue_tiles(10, 48, 2.0, 0))

    def pooled(logits):
        return (logits[:, 0].softmax(dim=0) * logits[:, 1]).sum()

    pooled(plain(tiles)[:, 0]).backward()
    feed, member = SmallChunks(recipe.preprocessing, NO_JITTER), network.members[0]
    with folded(member.own):
        assert list(member.state_dict()) != list(plain.members[0].state_dict())
        logit = pooled(BagLearner(network.trunk, member, feed, activation_gb).train()(tiles))
        before = feed.embedded
        logit.backward()
    assert feed.embedded - before == recomputed
    assert member.own.layers[0].weight.grad.any()
    assert list(member.state_dict()) == list(plain.members[0].state_dict())
    for ours, theirs in zip(member.parameters(), plain.members[0].parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)


@pytest.mark.parametrize("shape", [(3, 8, 8), (2, 7, 7), (2, 9, 12), (3, 56, 56)])
def test_winograd_gives_the_convolution_and_its_gradients(shape):
    torch.manual_seed(0)
    convolution = torch.nn.Conv2d(64, 5, 3, padding=1)
    maps = torch.randn(shape[0], 64, *shape[1:], requires_grad=True)
    inputs = (maps, convolution.weight, convolution.bias)
    assert winograd.suits(convolution, maps)
    ours, theirs = winograd.convolve(*inputs), convolution(maps)
    pull = torch.randn_like(theirs)
    found, expected = ([y, *torch.autograd.grad(y, inputs, pull)] for y in (ours, theirs))
    for one, other in zip(found, expected, strict=True):
        assert (one - other).norm() < 2e-5 * other.norm()
    for unlike in ({"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding_mode": "reflect"}):
        assert not winograd.suits(torch.nn.Conv2d(64, 64, 3, padding=1, **unlike), maps)


def test_training_pools_slides_as_scoring_does(tmp_path):
    recipe = tiny_recipe(END_TO_END)
    slides = case(tmp_path, 0, True, weight=5).slides + case(tmp_path, 1, False).slides
    cases = [TrainingCase(True, slides), case(tmp_path, 2, False)]
    ensemble = Ensemble(model_of(recipe), recipe, tmp_path, silent)
    network, feed = ensemble.network, PixelFeed(recipe.preprocessing, NO_JITTER)
    network.members[0].head.classifier.weight.data *= 30
    learner = BagLearner(network.trunk, network.members[0], feed, 1).eval()
    with torch.no_grad():
        loss = BagTask(cases, cases[:1], feed, recipe).validation_loss(learner, torch.device("cpu"))
    (logit,) = ensemble.score(cases[:1], "", member=0)
    assert loss == pytest.approx(np.logaddexp(0, -logit), rel=1e-4)


def test_each_class_makes_up_half_of_each_loss(tmp_path):
    recipe = tiny_recipe({"tile_loss": 1, "training_bag": 5})
    cases = [case(tmp_path, n, n == 0, tiles=9 if n == 0 else 2) for n in range(5)]
    task = BagTask(cases, [], PixelFeed(recipe.preprocessing, NO_JITTER), recipe)
    first, *rest = (task.example(n, np.random.default_rng(n)) for n in range(5))
    assert len(first.items) == 5
    assert first.bag_weight == pytest.approx(sum(e.bag_weight for e in rest))
    assert 5 * first.tile_weight == pytest.approx(sum(2 * e.tile_weight for e in rest))


def test_a_rare_class_weighs_as_much_in_the_loss(tmp_path):
    recipe = tiny_recipe()
    cases = [case(tmp_path, n, n == 0, tiles=2) for n in range(5)]
    task = BagTask(cases, [], PixelFeed(recipe.preprocessing, NO_JITTER), recipe)
    logit = torch.zeros((), requires_grad=True)
    examples = (task.example(n, np.random.default_rng(n)) for n in range(5))
    sum(task.loss(lambda items: logit.expand(len(items), 2), e) for e in examples).backward()
    assert logit.grad == pytest.approx(0, abs=1e-6)


def test_a_group_with_more_positives_gets_a_higher_offset():
    cases = [
        TrainingCase(n < positives, (), group)
        for group, positives in (("a", 9), ("b", 1))
        for n in range(10)
    ]
    offsets = group_offsets(cases)
    assert offsets["a"] == pytest.approx(np.log(11 / 3)) == pytest.approx(-offsets["b"])
    assert group_offsets([TrainingCase(n == 0, ()) for n in range(3)]) == {"": pytest.approx(0)}


def test_a_bag_repeats_no_tile(tmp_path):
    both = TrainingCase(True, case(tmp_path, 0, True).slides + case(tmp_path, 1, True).slides)
    for size, expected in ((7, 7), (200, 12)):
        drawn = both.draw(size, np.random.default_rng(0))
        assert len({(slide.key, row) for slide, rows in drawn for row in rows}) == expected


def test_augmentation_gives_all_eight_turns_and_flips():
    look = tiny_recipe().preprocessing
    (tile,) = tissue_tiles(1, 64, 2.0, 0)
    varied = augment(np.stack([tile] * 80), look, NO_JITTER, np.random.default_rng(0))
    expected = {np.rot90(side, k).tobytes() for side in (tile, tile[::-1]) for k in range(4)}
    assert {view.tobytes() for view in varied} == expected


@pytest.mark.parametrize(("per", "colours"), [("slide", 1), ("tile", 6)])
def test_jitter_is_drawn_once_for_a_slide_unless_asked_otherwise(per, colours):
    look = tiny_recipe(END_TO_END).preprocessing
    flat = np.full((6, 64, 64, 3), (150, 90, 160), np.uint8)
    varied = augment(flat, look, Jitter(per=per), np.random.default_rng(0))
    assert varied.shape == (6, 48, 48, 3)
    found = {tuple(pixel) for pixel in varied.reshape(-1, 3)}
    assert len(found) == colours
    assert (150, 90, 160) not in found


def test_an_interrupted_member_resumes_to_the_same_weights(tmp_path):
    recipe = tiny_recipe(END_TO_END | {"loop.epochs": 3, "loop.patience": 5})
    cases = [case(tmp_path, n, n % 2 == 0) for n in range(6)]

    def train(cache, progress):
        ensemble = Ensemble(model_of(recipe), recipe, tmp_path / cache, progress)
        ensemble.train_member(0, cases[:4], cases[4:])
        return ensemble.network.state_dict()

    def interrupt(stage, done, total, note=""):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("broken", interrupt)
    steps = []
    resumed = train("broken", lambda stage, done, total, note="": steps.append(done))
    assert steps[:2] == [2, 3]
    torch.testing.assert_close(resumed, train("clean", silent), rtol=0, atol=0)
    untrained = initial_network(model_of(recipe), recipe).state_dict()
    first_kernel = "members.0.own.layers.0.weight"
    assert not torch.equal(resumed[first_kernel], untrained[first_kernel])


def test_an_encoder_that_learns_can_start_from_the_frozen_solution(tmp_path):
    cases = [case(tmp_path, n, n % 2 == 0) for n in range(4)]

    def scores(changes):
        recipe = tiny_recipe(changes)
        ensemble = Ensemble(model_of(recipe), recipe, tmp_path, silent)
        ensemble.encode(cases)
        ensemble.train_member(0, cases, [])
        return ensemble.score(cases, "", member=0)

    staged = {"architecture.frozen": "none", "head_first": tiny_recipe().loop, "loop.epochs": 1}
    frozen = scores({})
    assert frozen[::2].min() > frozen[1::2].max()
    assert scores(staged | {"loop.learning_rate": 1e-12}) == pytest.approx(frozen, abs=1e-3)
    assert scores(staged | {"loop.learning_rate": 1e-3}) != pytest.approx(frozen, abs=1e-3)


@pytest.mark.parametrize(("frozen", "rounded"), [("none", True), ("all", False)])
def test_mixed_precision_gives_the_gradient_within_its_rounding(
    frozen, rounded, tmp_path, monkeypatch
):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    monkeypatch.setattr(PixelFeed, "chunk_size", SmallChunks.chunk_size)
    cases = [case(tmp_path, n, n % 2 == 0) for n in range(2)]
    one_step = {"architecture.frozen": frozen, "loop.epochs": 1, "activation_gb": 1e-9}
    gradients = []

    def note(optimizer, *_):
        (group,) = optimizer.param_groups
        gradients.append(torch.cat([own.grad.flatten() for own in group["params"]]))

    with register_optimizer_step_pre_hook(note):
        for precision in ("float32", "auto"):
            recipe = tiny_recipe(END_TO_END | one_step | {"loop.precision": precision})
            ensemble = Ensemble(model_of(recipe), recipe, tmp_path, silent)
            ensemble.encode(cases)
            ensemble.train_member(0, cases, [])
    exact, mixed = gradients
    error = (mixed - exact).norm() / exact.norm()
    # bfloat16 rounds by 0.4%, in every layer, and the two labels' gradients mostly cancel.
    assert (1e-4 < error < 0.15) if rounded else (error == 0)


def test_features_are_cached_for_the_encoder_that_made_them(tmp_path):
    cases = [case(tmp_path, 0, True)]

    def files(changes):
        recipe = tiny_recipe(changes)
        Ensemble(model_of(recipe), recipe, tmp_path, silent).encode(cases)
        return len(list(tmp_path.glob("features/*.h5")))

    assert files({}) == 1
    assert files({"loop.learning_rate": 0.5}) == 1
    assert files({"views": 2}) == 2
    assert files({"loop.seed": 1}) == 3
    assert files({"preprocessing.input_px": 48}) == 4


def test_first_weights_come_from_the_starter_or_a_safetensors_file(tmp_path):
    theirs = timm.create_model("test_resnet")
    safetensors.torch.save_file(theirs.state_dict(), tmp_path / "own.safetensors")
    recipe = tiny_recipe({"weights": tmp_path / "own.safetensors"})
    stem = initial_network(model_of(recipe), recipe).trunk.frozen.layers[0]
    torch.testing.assert_close(stem.state_dict(), theirs.conv1[0].state_dict())

    starter = {"weights": "starter", "architecture.encoder": "resnet18.tv_in1k"}
    one, other = (tiny_recipe(starter | {"loop.seed": seed}) for seed in (1, 2))
    trunks = [initial_network(model_of(r), r).trunk.state_dict() for r in (one, other)]
    torch.testing.assert_close(*trunks)

    for weights in ("starter", tmp_path / "own.pt"):
        recipe = tiny_recipe({"weights": weights})
        with pytest.raises(InputError, match="weights"):
            initial_network(model_of(recipe), recipe)


def test_int8_is_right_on_average(tmp_path):
    recipe = tiny_recipe()
    network = initial_network(model_of(recipe), recipe)
    cases = [case(tmp_path, n, n == 0, tiles=4) for n in range(2)]
    spec = export(network, recipe.preprocessing, cases, tmp_path)
    tiles = np.concatenate([own.slides[0].read(np.arange(4)) for own in cases])
    fast = CompiledNetwork(NetworkFiles.of(tmp_path), spec, "int8", 1)(tiles)
    errors = fast - network(torch.tensor(tiles)).detach().numpy()
    assert abs(errors.mean(axis=0)).max() < 0.01 * errors.std()


def test_a_fast_path_must_keep_logits_ranks_and_auc():
    exact = np.linspace(-2, 2, 40)
    labels = (np.arange(40) % 20 >= 10).tolist()
    assert is_close_enough(measure_agreement(exact, exact + 0.1, labels))
    assert not is_close_enough(measure_agreement(exact, exact + 0.2, labels))
    swapped = exact.copy()
    swapped[[10, 29]] = swapped[[29, 10]]
    assert not is_close_enough(measure_agreement(exact, swapped, labels))
    assert not is_close_enough(measure_agreement(np.zeros(40), np.zeros(40), labels))
