"""Switches off the libraries that go online by default. Patient data is processed here."""

import os
import sys


def stay_offline() -> None:
    """Must run before those libraries load, so the package calls it on import, in workers too."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # OpenVINO uses a stub when its telemetry package cannot be imported.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
