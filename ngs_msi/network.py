"""The network of Ziegler et al., in the form that MiMSI's checkpoints have."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from msi_core.mil import MilHead
from ngs_msi.architecture import STAGE_ONE_BLOCKS, Architecture
from ngs_msi.encoding import CHANNELS

SHRINK = 4  # one max-pool and one strided convolution


class Block(nn.Module):
    """Two convolutions and a shortcut, without normalisation."""

    def __init__(self, inputs: int, hidden: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(inputs, hidden, 3, stride, padding=1)
        self.second = nn.Conv2d(hidden, outputs, 3, padding=1)
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        summed: Tensor = self.second(self.first(maps).relu()) + self.shortcut(maps)
        return summed.relu()


class ReadNetwork(nn.Module):
    """(locus, channel, row, column) to (locus, 2): an attention logit and the locus's logit."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = sizes = architecture
        self.stem = nn.Conv2d(CHANNELS, sizes.stem, 3, padding=1)
        self.blocks = nn.Sequential()
        for index, hidden in enumerate(sizes.hidden):
            inputs = sizes.stem if index <= STAGE_ONE_BLOCKS else sizes.trunk
            outputs = sizes.stem if index < STAGE_ONE_BLOCKS else sizes.trunk
            self.blocks.append(Block(inputs, hidden, outputs, 1 + (index == STAGE_ONE_BLOCKS)))
        cells = (2 * sizes.reads // SHRINK) * (sizes.columns // SHRINK)
        self.dense = nn.Linear(sizes.trunk * cells, sizes.dense)
        self.embed = nn.Linear(sizes.dense, sizes.embedding)
        self.head = MilHead(sizes.embedding, sizes.pooling)
        for layer, rank in sizes.ranks.items():
            self.set_submodule(layer, _split(self.get_submodule(layer), rank))

    def forward(self, items: Tensor) -> Tensor:
        is_sideways = self.architecture.is_sideways
        maps = self.stem(items.transpose(2, 3) if is_sideways else items)
        # Pooling before the ReLU gives the same numbers for a quarter of the comparisons.
        maps = self.blocks(nn.functional.max_pool2d(maps, 2).relu())
        cells = (maps.transpose(2, 3) if is_sideways else maps).flatten(1)
        logits: Tensor = self.head(self.embed(self.dense(cells).relu()).relu())
        return logits

    def resized(self, weights: Mapping[str, Tensor], **sizes: object) -> ReadNetwork:
        """A new network with `weights`, whose architecture differs from this one's by `sizes`."""
        network = ReadNetwork(self.architecture.model_copy(update=sizes))
        network.load_state_dict(weights)
        return network.eval()


def _split(whole: Any, rank: int) -> nn.Sequential:
    """Two layers in place of `whole`, with `rank` channels between them."""
    if isinstance(whole, nn.Linear):
        inputs, outputs = whole.in_features, whole.out_features
        return nn.Sequential(nn.Linear(inputs, rank, bias=False), nn.Linear(rank, outputs))
    stride, _ = whole.stride
    return nn.Sequential(
        nn.Conv2d(whole.in_channels, rank, (1, 3), (1, stride), padding=(0, 1), bias=False),
        nn.Conv2d(rank, whole.out_channels, (3, 1), (stride, 1), padding=(1, 0)),
    )
