"""The table that names the architectures of detectors and segmenters."""

from pathlib import Path

from cropwalk.core.errors import CropwalkError
from cropwalk.nets.detector import Detector
from cropwalk.nets.segmenter import Segmenter
from cropwalk.nets.trunk import Trunk

ARCHITECTURES: dict[str, dict[str, type[Detector | Segmenter]]] = {
    "detect": {"mobile-detector": Detector},
    "segment": {"mobile-segmenter": Segmenter},
}
DEFAULTS = {task: next(iter(named)) for task, named in ARCHITECTURES.items()}


def build(
    task: str, name: str, bands: int, classes: int, pretrained: bool, weights: Path | None = None
) -> Detector | Segmenter:
    """A new network. `pretrained` decides its layers; `weights` fills its trunk."""
    if name not in (named := ARCHITECTURES[task]):
        raise CropwalkError(
            f"There is no network called {name} to {task} with. Choose from {', '.join(named)}."
        )
    return named[name](Trunk(bands, pretrained, weights), classes)
