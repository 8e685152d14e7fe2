"""The table that names the architectures."""

from pathlib import Path

from cropwalk.core.errors import CropwalkError
from cropwalk.nets.detector import Detector
from cropwalk.nets.trunk import Trunk

DEFAULT_DETECTOR = "mobile-detector"
ARCHITECTURES = {DEFAULT_DETECTOR: Detector}


def build(
    architecture: str, bands: int, classes: int, pretrained: bool, weights: Path | None = None
) -> Detector:
    """A new network. `pretrained` decides its layers; `weights` fills its trunk."""
    if architecture not in ARCHITECTURES:
        raise CropwalkError(
            f"There is no network called {architecture}. Choose from {', '.join(ARCHITECTURES)}."
        )
    return ARCHITECTURES[architecture](Trunk(bands, pretrained, weights), classes)
