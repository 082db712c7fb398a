"""The network of Ziegler et al., in the form that MiMSI's checkpoints have."""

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

    def forward(self, items: Tensor) -> Tensor:
        # Pooling before the ReLU gives the same numbers for a quarter of the comparisons.
        maps = self.blocks(nn.functional.max_pool2d(self.stem(items), 2).relu())
        embeddings = self.embed(self.dense(maps.flatten(1)).relu()).relu()
        logits: Tensor = self.head(embeddings)
        return logits
