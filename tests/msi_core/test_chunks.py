import pytest
import torch

from msi_core.training.chunks import ChunkedPass

WIDTH = 100
ITEM_BYTES = 2 * WIDTH * 4  # each item keeps its input and its output


@pytest.mark.parametrize(
    ("budget_bytes", "chunk_size", "recomputed"),
    [(0, 4, 10), (9 * ITEM_BYTES, 4, 4), (1e9, 4, 0), (0, 10, 0)],
)
def test_only_chunks_beyond_the_budget_are_computed_twice(budget_bytes, chunk_size, recomputed):
    items, weights = torch.randn(10, WIDTH), torch.randn(WIDTH, requires_grad=True)
    encoded = []

    def encode(chunk):
        encoded.append(len(chunk))
        return (chunk * weights).tanh()

    (plain,) = torch.autograd.grad(encode(items).sum(), weights)
    total = ChunkedPass(budget_bytes)(encode, items, chunk_size).sum()
    encoded.clear()
    torch.testing.assert_close(torch.autograd.grad(total, weights), (plain,))
    assert sum(encoded) == recomputed
