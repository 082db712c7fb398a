"""Keeps the inference libraries from reporting home. Call before importing any of them."""

import os
import sys


def switch_off() -> None:
    """Disable the telemetry of OpenVINO, NNCF and ONNX Runtime for this process."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # OpenVINO and NNCF fall back to silent stubs when this package cannot be imported.
    # Their own opt-out is a file in the user's home, which is not ours to write.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
