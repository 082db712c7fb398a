"""What a bundle says of its training bounds the calls that are made with it."""

import pytest

from msi_core.errors import InputError
from msi_core.runtime import Compute
from ngs_msi.architecture import MIMSI_ORIGIN, Architecture, ReadsModel
from ngs_msi.caller import Caller
from ngs_msi.settings import ReadSettings
from tests.builders.reads import counting_bundle

CPU = Compute(threads=1, device="cpu")
TUNED = f"{MIMSI_ORIGIN}, then trained on 4 cases"


@pytest.mark.parametrize(
    ("origin", "validation", "may_call_mss"),
    [
        (MIMSI_ORIGIN, {}, True),
        ("elsewhere", {}, False),
        (TUNED, {"auc": 1}, False),
        (TUNED, {"auc_low": 0.5, "sensitivity": 1}, False),
        (TUNED, {"auc_low": 0.9, "sensitivity": 0}, False),
        (TUNED, {"auc_low": 0.6, "sensitivity": 0.9}, True),
    ],
)
def test_which_models_may_call_mss(origin, validation, may_call_mss):
    model = ReadsModel(architecture=Architecture(), panel="", origin=origin, validation=validation)
    assert (model.doubt_of_mss is None) == may_call_mss


def test_a_weak_model_withholds_mss_and_keeps_its_encoding(lab, tmp_path):
    weak = {"auc_low": 0.4, "sensitivity": 1}
    bundle = counting_bundle(tmp_path / "model", validation=weak, encoding="mimsi")
    caller = Caller(bundle, ReadSettings(), CPU)
    stable, msi = (
        caller.call(tumor, lab.normal, lab.loci, evidence_dir=tmp_path)
        for tumor in (lab.stable, lab.msi)
    )
    assert (stable.call, msi.call, msi.encoding) == ("indeterminate", "MSI-H", "mimsi")
    assert "no better than chance" in stable.reason
    asked = Caller(bundle, ReadSettings(encoding="mimsi"), CPU)
    assert asked.call(lab.msi, lab.normal, lab.loci, evidence_dir=tmp_path) == msi


def test_an_encoding_that_the_model_never_saw_is_refused(tmp_path):
    bundle = counting_bundle(tmp_path, encoding="default")
    with pytest.raises(InputError, match="trained with the default encoding"):
        Caller(bundle, ReadSettings(encoding="mimsi"), CPU)
