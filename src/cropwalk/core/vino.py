"""The only import of OpenVINO, which reports usage to its maker unless told not to first."""

import os

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import openvino as ov

__all__ = ["ov"]
