"""Thresholds, sheets and run folders for tests."""

import csv
import shutil

from msi_core.bundle import open_bundle, seal_bundle
from msi_core.operating_point import OperatingPoint
from wsi_msi.model import SlideModel


def operating_point(threshold, logit_sd=1.0):
    return OperatingPoint(
        threshold=threshold,
        target_sensitivity=0.9,
        sensitivity=0.9,
        sensitivity_ci=(0.7, 0.98),
        specificity=0.8,
        specificity_ci=(0.7, 0.9),
        auc=0.9,
        auc_ci=(0.8, 0.95),
        cases=200,
        positives=30,
        prevalence=0.15,
        logit_sd=logit_sd,
        score_quantiles=[step / 100 for step in range(101)],
        bands=(),
    )


def respecified(bundle_folder, folder, *, synthetic=False, **fields):
    """A copy of a bundle with other `SlideModel` fields, as `calibrate` would make."""
    bundle = open_bundle(shutil.copytree(bundle_folder, folder))
    spec = bundle.spec(SlideModel).model_copy(update=fields)
    networks = bundle.manifest.networks
    seal_bundle(
        folder, kind="slide", name="tiny", networks=networks, spec=spec, synthetic=synthetic
    )
    return folder


def read_rows(path, key):
    with path.open(encoding="utf-8", newline="") as file:
        return {row[key]: row for row in csv.DictReader(file)}
