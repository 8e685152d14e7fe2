"""Naming an image's bands, so that a model finds its own in any order."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from cropwalk.core.errors import FileError

RGB = ("red", "green", "blue")
ALPHA = "alpha"
_SPELLINGS = {
    **dict(zip("rgba", (*RGB, ALPHA), strict=True)),
    "re": "rededge",
    "nearinfrared": "nir",
    "nearir": "nir",
    "grey": "gray",
}


def band_name(text: str) -> str:
    """One spelling for `Red edge`, `red_edge` and `RE`."""
    name = re.sub(r"[\W_]", "", text.lower())
    return _SPELLINGS.get(name, name)


def given_names(path: Path, given: Sequence[str], count: int, has_alpha: bool) -> list[str]:
    """The user's names for `count` bands. A final alpha band may be left out."""
    names = [band_name(name) for name in given]
    if has_alpha and len(names) == count - 1:
        names.append(ALPHA)
    if len(names) != count or len(set(names) - {""}) != count:
        raise FileError(
            path,
            f"has {count} bands, but --bands gives {', '.join(given)}. "
            "Give each band a name of its own, in the file's order.",
        )
    return names


def by_name(names: Sequence[str]) -> dict[str, int]:
    """The index of each data band. A lone band is shown as grey, so it is red, green and blue."""
    bands = {name: index for index, name in enumerate(names) if name != ALPHA}
    return dict.fromkeys(RGB, *bands.values()) if len(bands) == 1 else bands


def for_network(scenes: Sequence[Mapping[str, int]]) -> tuple[str, ...]:
    """The bands that all scenes have: colours first, and repeated to make at least three."""
    shared = [name for name in scenes[0] if all(name in bands for bands in scenes)]
    names = [name for name in RGB if name in shared] + [name for name in shared if name not in RGB]
    return tuple((names * 3)[: max(len(names), 3)])
