from contextlib import suppress

import numpy as np
import pytest

from msi_core.errors import InputError
from msi_core.folds import assign_folds


def test_folds_keep_groups_whole_and_share_out_the_positives():
    groups = np.repeat(np.arange(50), 2).astype(str)
    labels = np.arange(100) < 20
    folds = assign_folds(labels.tolist(), groups.tolist(), folds=5, seed=1)
    assert (folds[::2] == folds[1::2]).all()
    assert np.bincount(folds[labels]).tolist() == [4] * 5
    with pytest.raises(InputError, match="at least 11 patients"):
        assign_folds(labels.tolist(), groups.tolist(), folds=11, seed=1)


def test_a_rare_stratum_is_shared_out():
    cases = np.arange(100)
    strata = np.where(cases >= 85, "rare", "usual").tolist()
    folds = assign_folds(list(cases < 20), list(cases.astype(str)), folds=5, seed=1, strata=strata)
    assert np.bincount(folds[85:]).tolist() == [3] * 5


def test_no_fold_lacks_a_label_however_uneven_the_sites():
    rng, assigned = np.random.default_rng(0), 0
    for seed in range(60):
        labels, sites = rng.random(24) < 0.25, rng.geometric(0.35, 24).astype(str)
        strata = rng.choice(["a", "b"], 24).tolist()
        with suppress(InputError):
            folds = assign_folds(list(labels), list(sites), folds=3, seed=seed, strata=strata)
            assert all(set(labels[folds == fold]) == {True, False} for fold in range(3))
            assigned += 1
    assert assigned > 20
