"""Checks on the options that several verbs share."""

import math
import os
from collections.abc import Sequence
from typing import TypeAlias

from cropwalk.core.errors import CropwalkError

PathLike: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]


def band_names(bands: Names | None) -> list[str] | None:
    """From `"blue,green,red"` or a sequence of names."""
    return bands.split(",") if isinstance(bands, str) else list(bands) if bands else None


def require_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value < math.inf:
            raise CropwalkError(f"--{name.replace('_', '-')} must be above 0, but is {value}.")
