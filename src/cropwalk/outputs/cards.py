"""Whole images for a report, alone or under a heat map or a mask."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from cropwalk.core.errors import FileError
from cropwalk.core.threads import ordered_map
from cropwalk.core.types import UNKNOWN, Array
from cropwalk.imagery import pictures
from cropwalk.ops.framing import unframed
from cropwalk.outputs.colours import MASK_PALETTE
from cropwalk.survey.classify import Classified
from cropwalk.survey.segment import Segmented

T = TypeVar("T")
THUMBNAIL_PX = 150
MASKED_PX = 480


@dataclass(frozen=True)
class Card:
    """JPEGs that stand side by side, over a `title` and the image's `name`."""

    name: str
    title: str
    jpegs: list[bytes]


def cards(make: Callable[[T], Card], things: Iterable[T]) -> list[Card]:
    """A file that has gone since costs its picture, not the results."""

    def tried(thing: T) -> Card | None:
        with suppress(FileError):
            return make(thing)
        return None

    return [card for card in ordered_map(tried, things, 2) if card]


def lit(photo: Array, classified: Classified, row: int) -> Array:
    """An image, lit where the evidence for its answer lies."""
    heat = unframed(classified.evidence[row], len(photo), photo.shape[1], classified.framing)
    if classified.answers.kind == "number":
        heat = heat - heat.min()
    level = (255 * heat.clip(0) / max(heat.max(), 1e-9)).astype(np.uint8)
    glow = cv2.applyColorMap(level, cv2.COLORMAP_INFERNO)[..., ::-1]
    grey = cv2.cvtColor(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(grey, 0.4, glow, 0.6, 0)


def heat_card(classified: Classified, row: int, title: str) -> Card:
    """The photo, and beside it the same `lit`."""
    scene = classified.scenes[row]
    photo = pictures.in_8_bits(classified.renderings[row].whole(scene, THUMBNAIL_PX))
    return Card(scene.name, title, [*map(pictures.encode, (photo, lit(photo, classified, row)))])


def under_mask(photo: Array, mask: Array) -> bytes:
    mask = cv2.resize(mask, photo.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    mixed = cv2.addWeighted(photo, 0.4, MASK_PALETTE[mask.astype(np.uint8)], 0.6, 0)
    return pictures.encode(np.where(mask[..., None] == UNKNOWN, photo, mixed))


def mask_card(each: Segmented, title: str, truth: Array | None = None) -> Card:
    """The image, then under its true mask if there is one, then under the predicted one."""
    strips = [np.frombuffer(jpeg, np.uint8) for jpeg in each.journal.pictures(each.scene.name)]
    if strips:
        photo = np.vstack([np.asarray(cv2.imdecode(s, cv2.IMREAD_COLOR_RGB)) for s in strips])
    else:
        photo = pictures.in_8_bits(each.rendering.whole(each.scene, MASKED_PX))
    said = np.vstack(
        [block for _, block in each.blocks(max(each.scene.rect.width // photo.shape[1], 1))]
    )
    masked = [under_mask(photo, mask) for mask in (truth, said) if mask is not None]
    return Card(each.scene.name, title, [pictures.encode(photo), *masked])
