"""`overlays/`: each image, reduced, with what was found drawn on it in the classes' colours."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from cropwalk.core.errors import FileError
from cropwalk.core.threads import ordered_map
from cropwalk.core.types import Array
from cropwalk.imagery import pictures
from cropwalk.imagery.scene import Scene
from cropwalk.imagery.view import Rendering
from cropwalk.outputs.colours import MASK_PALETTE, colour
from cropwalk.outputs.mask_files import mirrored_names
from cropwalk.survey.classify import Classified
from cropwalk.survey.found import Found
from cropwalk.survey.segment import Segmented

SIDE_PX = 1024


def _rgb(label: int) -> list[int]:
    return [*bytes.fromhex(colour(label)[1:])]


def _picture(scene: Scene, rendering: Rendering, strips: Sequence[bytes] = ()) -> Array:
    if strips:
        jpegs = (np.frombuffer(strip, np.uint8) for strip in strips)
        return np.vstack([np.asarray(cv2.imdecode(each, cv2.IMREAD_COLOR_RGB)) for each in jpegs])
    return pictures.in_8_bits(rendering.whole(scene, SIDE_PX)).copy()


def with_boxes(found: Found, weeds: Collection[int]) -> Array:
    """Weeds' boxes are the thicker."""
    picture, objects = _picture(found.scene, found.rendering, found.strips), found.objects
    corners = (objects.xyxy_px * picture.shape[1] / found.scene.rect.width).round().astype(int)
    for label in np.unique(objects.label).tolist():
        rings = corners[objects.label == label][:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
        cv2.polylines(picture, [*rings.astype(np.int32)], True, _rgb(label), 1 + (label in weeds))
    return picture


def with_mask(each: Segmented, plants: Sequence[int]) -> Array:
    picture = _picture(each.scene, each.rendering, each.journal.pictures(each.scene.name))
    blocks = each.blocks(max(each.scene.rect.width // picture.shape[1], 1))
    mask = np.vstack([block for _, block in blocks])
    mask = cv2.resize(mask, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    mixed = cv2.addWeighted(picture, 0.4, MASK_PALETTE[mask.astype(np.uint8)], 0.6, 0)
    return np.where(np.isin(mask, plants)[..., None], mixed, picture)


def with_places(classified: Classified, row: int) -> Array:
    """A ring where the evidence for each named class peaks."""
    scene = classified.scenes[row]
    picture = _picture(scene, classified.renderings[row])
    radius, width = max(picture.shape[:2]) // 16, max(picture.shape[:2]) // 200 + 1
    for label, xy_px in classified.places(row).items():
        centre = (xy_px * picture.shape[1] / scene.rect.width).astype(int).tolist()
        cv2.circle(picture, centre, radius, (0, 0, 0), width + 2, cv2.LINE_AA)
        cv2.circle(picture, centre, radius, _rgb(label), width, cv2.LINE_AA)
    return picture


def write_overlays(
    folder: Path, scenes: Sequence[Scene], draw: Callable[[int], Array]
) -> dict[str, str]:
    """Their paths below `folder`, by image. A file that has gone since costs only its picture."""
    names = mirrored_names("overlays", scenes, [".jpg"] * len(scenes))

    def write(row: int) -> bool:
        with suppress(FileError):
            jpeg = pictures.encode(draw(row))
            (folder / names[row]).parent.mkdir(parents=True, exist_ok=True)
            return bool((folder / names[row]).write_bytes(jpeg))
        return False

    written = zip(scenes, names, ordered_map(write, range(len(scenes)), 2), strict=True)
    return {scene.name: name for scene, name, is_there in written if is_there}
