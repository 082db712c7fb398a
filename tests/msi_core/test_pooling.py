import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from msi_core.mil import bag_logit
from msi_core.pooling import Bag, merge


def bag_of(logits, weights=None):
    return Bag(logits[..., 0], logits[..., 1], np.ones(len(logits)) if weights is None else weights)


LOGITS = st.builds(
    lambda seed, items, spread: np.random.default_rng(seed).normal(0, spread, (items, 3, 2)),
    st.integers(0, 1000),
    st.integers(2, 30),
    st.sampled_from([1, 100]),
)


@given(LOGITS)
def test_scoring_pools_as_training_does(logits):
    trained = bag_logit(torch.tensor(logits)).numpy()
    np.testing.assert_allclose(bag_of(logits).summary().logits, trained, rtol=1e-3, atol=1e-3)


@given(LOGITS)
def test_attention_adds_up_to_one_and_evidence_to_the_logit(logits):
    bag = bag_of(logits, np.arange(len(logits), dtype=float))
    assert bag.attention().sum() == pytest.approx(1)
    assert bag.evidence().sum() == pytest.approx(bag.summary().mean_logit)
    assert bag.attention()[0] == bag.evidence()[0] == 0


@given(LOGITS)
def test_merged_bags_equal_one_bag_and_a_weight_equals_copies(logits):
    first, rest = bag_of(logits[:1], np.array([3.0])).summary(), bag_of(logits[1:]).summary()
    whole = bag_of(np.concatenate([logits[:1], logits[:1], logits])).summary()
    np.testing.assert_allclose(merge([first, rest]).logits, whole.logits)
    assert merge([first, rest]) == merge([rest, first])
