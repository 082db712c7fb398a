"""How near its threshold a case must be for a fast path to put the decision in doubt."""

import math
from collections.abc import Collection

from wsi_msi.model import SlideModel

# A fast path is accepted if 95% of logits move by under 0.15 of the cohort's deviation.
_MEASURED_AT_LEAST_SD = 0.15
_UNMEASURED_SD = 0.3


def is_near_threshold(mean_logit: float, numeric_paths: Collection[str], model: SlideModel) -> bool:
    """Whether it lies within twice the worst shift that was seen on any of these paths."""
    point, calibration = model.operating_point, model.calibration
    if point is None or not 0 < point.threshold < 1:
        return False
    margin = max(
        max(2 * model.agreement[path].shift_worst, _MEASURED_AT_LEAST_SD * point.logit_sd)
        if path in model.agreement
        else _UNMEASURED_SD * point.logit_sd
        for path in numeric_paths
    )
    at_threshold = (
        math.log(point.threshold / (1 - point.threshold)) - calibration.b
    ) / calibration.a
    return abs(mean_logit - at_threshold) <= margin
