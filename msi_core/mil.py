"""The attention head (Ilse et al.) as a torch module. `pooling` is its counterpart for scoring."""

from typing import Literal

import torch
from torch import Tensor, nn

Pooling = Literal["attention", "gated", "mean"]


class MilHead(nn.Module):
    """Gives each item an attention logit and an item logit.

    The classifier is linear, so classifying the pooled embedding is the same as pooling the
    items' logits.
    """

    def __init__(
        self, width: int, pooling: Pooling = "attention", hidden: int = 128, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.classifier = nn.Linear(width, 1)
        self.pooling = pooling
        if pooling != "mean":
            self.project = nn.Linear(width, hidden)
            self.attend = nn.Linear(hidden, 1)
        if pooling == "gated":
            self.gate = nn.Linear(width, hidden)

    def forward(self, embeddings: Tensor) -> Tensor:
        """(item, width) to (item, 2): the attention logit, then the item logit."""
        embeddings = self.dropout(embeddings)
        item_logits = self.classifier(embeddings)
        if self.pooling == "mean":
            return torch.cat([item_logits * 0, item_logits], dim=-1)
        hidden = torch.tanh(self.project(embeddings))
        if self.pooling == "gated":
            hidden = hidden * torch.sigmoid(self.gate(embeddings))
        return torch.cat([self.attend(hidden), item_logits], dim=-1)


def bag_logit(logits: Tensor) -> Tensor:
    """Pool what `MilHead` gives, (item, ..., 2), over the items."""
    logits = logits.float()
    return (logits[..., 0].softmax(dim=0) * logits[..., 1]).sum(dim=0)
