import pytest
import timm
import torch
from pydantic import ValidationError

from msi_core.errors import InputError
from wsi_msi.model import Architecture, SlideModel
from wsi_msi.network import build_network
from wsi_msi.settings import Preprocessing

LOOK = Preprocessing(tile_px=32, input_px=32, mpp=2.0, mean=(200, 150, 190), std=(40, 50, 30))
TILES = torch.randint(256, (3, 32, 32, 3), dtype=torch.uint8, generator=torch.manual_seed(0))


def network(**fields):
    torch.manual_seed(0)
    architecture = Architecture(**{"encoder": "test_resnet", "members": 2} | fields)
    return build_network(SlideModel(preprocessing=LOOK, architecture=architecture))


@pytest.mark.parametrize("layers", [(), ("layer4.0",)])
def test_features_are_timms_own_of_the_normalised_tile(layers):
    ours = network(pooled_layers=layers)
    torch.manual_seed(0)
    theirs = timm.create_model("test_resnet", num_classes=0).eval()
    state = ours.members[0].own.state_dict()
    theirs.load_state_dict(dict(zip(theirs.state_dict(), state.values(), strict=True)))
    normalised = (TILES - torch.tensor(LOOK.mean)) / torch.tensor(LOOK.std)
    expected = theirs(normalised.permute(0, 3, 1, 2))
    torch.testing.assert_close(ours.members[0].embed(*ours.trunk(TILES)), expected)


def test_what_is_frozen_is_shared_and_changes_no_answer():
    layers = ("layer1.0", "layer3.0")
    own, part, whole = (
        network(pooled_layers=layers, frozen=f) for f in ("none", "layer2.0", "all")
    )
    sizes = [sum(p.numel() for p in n.parameters()) for n in (own, part, whole)]
    assert sizes == sorted(set(sizes), reverse=True)
    assert not any(p.requires_grad for p in part.trunk.parameters())
    assert own(TILES).shape == (3, 2, 2)
    torch.testing.assert_close(part(TILES), own(TILES))
    torch.testing.assert_close(whole(TILES), own(TILES))


def test_a_transformer_takes_its_options():
    assert network(encoder="test_vit", encoder_options={"img_size": 32})(TILES).shape == (3, 2, 2)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"encoder": "resnet19"}, "no encoder called"),
        ({"pooled_layers": ("layer9",)}, "it has: conv1"),
        ({"pooled_layers": ("layer1.0",), "frozen": "layer2.0"}, "frozen must be one of"),
        ({"encoder": "vit_tiny_patch16_224"}, "give img_size"),
        ({"encoder": "test_vit", "pooled_layers": ("blocks.0",)}, "cannot be cut"),
    ],
)
def test_an_impossible_architecture_names_its_remedy(fields, message):
    with pytest.raises(InputError, match=message):
        network(**fields)


def test_a_bundle_cannot_name_an_encoder_that_timm_would_fetch():
    with pytest.raises(ValidationError):
        Architecture(encoder="hf-hub:owner/model")
