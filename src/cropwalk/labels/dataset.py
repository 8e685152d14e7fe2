"""A folder of images and labels, as checked boxes on scenes."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from cropwalk.core.errors import CropwalkError, FileError
from cropwalk.core.progress import Log, some
from cropwalk.core.types import Boxes
from cropwalk.imagery.find import inspect_all, named_images
from cropwalk.imagery.scene import Scene
from cropwalk.labels.formats import KNOWN, label_files, read_sheets
from cropwalk.labels.layout import Layout, split_named
from cropwalk.labels.sheet import Sheet


@dataclass(frozen=True)
class Labelled:
    """An image and all its boxes. `split` is `train`, `val` or `test`, if the data set says."""

    scene: Scene
    boxes: Boxes
    split: str | None


@dataclass(frozen=True)
class Dataset:
    """Labelled images, and the classes that have a box, in alphabetical order."""

    items: tuple[Labelled, ...]
    classes: tuple[str, ...]


def read_dataset(
    data: Path,
    purpose: Literal["train", "evaluate"],
    log: Log,
    labels: Path | None = None,
    label_column: str | None = None,
    bands: Sequence[str] | None = None,
) -> Dataset:
    """The labelled images of `data`: a data set's root, one split's folder, or one image."""
    data = data.parent if data.suffix in (".yaml", ".yml") and data.is_file() else data
    layout = Layout(data if data.is_dir() else data.parent, named_images([data]))
    splits = _splits_for(purpose, data, layout, log)
    images = {name: path for name, path in layout.images.items() if layout.splits[name] in splits}
    scenes = {scene.name: scene for scene in inspect_all(images, bands, log)}
    files = label_files(data, layout, labels)
    if labels is None:
        unused = (
            {"train", "val", "test"} - splits if purpose == "train" or None not in splits else ()
        )
        files = [path for path in files if layout.split_of(path) not in unused]

    found: dict[str, list[Sheet]] = defaultdict(list)
    orphans = []
    for sheet in read_sheets(files, layout, list(scenes.values()), label_column, log):
        if (name := layout.image_of(sheet)) is None:
            orphans.append(f"{sheet.image} in {sheet.source}" if sheet.image else sheet.source)
        elif name in scenes:
            found[name].append(sheet)
            if layout.splits[name] is None:
                layout.splits[name] = layout.split_of(sheet.source)
    log.note("Labels with no image", orphans)
    if purpose == "evaluate" and None in splits:  # The label files may have named the splits.
        splits = _splits_for(purpose, data, layout, log)
        scenes = {name: scene for name, scene in scenes.items() if layout.splits[name] in splits}

    classes = _respell([sheet for sheets in found.values() for sheet in sheets], log)
    items, mended = [], []
    for name, scene in scenes.items():
        try:
            readings = [_boxes(sheet, scene, classes) for sheet in found[name]]
        except FileError as error:
            log.skip(error)
            continue
        if readings:
            boxes = _agreed(readings, found[name], scene)
            inside = boxes.clipped(scene.rect)
            if len(inside) < len(boxes):
                mended.append(f"{len(boxes) - len(inside)} in {found[name][0].source}")
            items.append(Labelled(scene, inside, layout.splits[name]))
    used = np.unique(Boxes.joined([item.boxes for item in items]).label)
    if not len(used):
        causes = some(
            log.skipped or mended or [f"No image: {name}" for name in orphans], between="\n"
        )
        raise CropwalkError(
            f"No usable boxes for the images in {data}. Put labels beside them, or name a file or "
            f"folder with --labels. These are read: {KNOWN}.\n{causes}".strip()
        )
    log.note("Boxes that are empty or off the image are left out", mended)
    log.note("Unlabelled images are left out", [name for name in scenes if not found[name]])
    items = [
        Labelled(i.scene, Boxes.of(i.boxes.xyxy_px, np.searchsorted(used, i.boxes.label)), i.split)
        for i in items
    ]
    return Dataset(tuple(items), tuple(classes[k] for k in used))


def _splits_for(purpose: str, data: Path, layout: Layout, log: Log) -> set[str | None]:
    present = set(layout.splits.values())
    if purpose == "evaluate":
        for split in ("test", "val"):
            if split in present:
                log.note(f"Scoring the {split} split of {data}")
                return {split}
        if present == {"train"} or split_named([layout.folder.name]) == "train":
            log.note(f"{data} is a training split. A model that was trained on it scores too well")
        return present
    if layout.is_test_split() or present == {"test"}:
        raise CropwalkError(f"{data} is a test split, kept for `evaluate`. Train on other images.")
    return {"train", "val", None}


def _respell(sheets: list[Sheet], log: Log) -> list[str]:
    """Give `Dead`, `dead` and `dead.` their commonest spelling, and return all the classes."""
    usual: dict[str, str] = {}
    spelling = {
        name: usual.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        for name, _ in Counter(name for sheet in sheets for name in sheet.names).most_common()
    }
    log.note("Spellings of one class", [f"{a} = {b}" for a, b in spelling.items() if a != b])
    for sheet in sheets:
        sheet.names = [spelling[name] for name in sheet.names]
    return sorted(usual.values())


def _boxes(sheet: Sheet, scene: Scene, classes: list[str]) -> Boxes:
    size = scene.rect[2:]
    if (drawn := sheet.size_px) and drawn != size:
        raise FileError(
            sheet.source,
            f"was drawn on an image of {drawn[0]:g} x {drawn[1]:g} pixels, but {scene.name} shows "
            f"as {size[0]} x {size[1]}. It was resized or turned since: label it as it is now.",
        )
    boxes = Boxes.of(sheet.corners, np.searchsorted(classes, sheet.names))
    return boxes.moved(size) if sheet.unit == "fractions" else boxes


def _agreed(readings: list[Boxes], sheets: list[Sheet], scene: Scene) -> Boxes:
    """An image's boxes, if all the files that label it are exports of the same labels."""
    first = readings[0]
    for other, sheet in zip(readings[1:], sheets[1:], strict=True):
        same = len(other) == len(first) and np.allclose(
            np.sort(other.xyxy_px, axis=0), np.sort(first.xyxy_px, axis=0), atol=1.5
        )
        if not same or sorted(other.label) != sorted(first.label):
            raise CropwalkError(
                f"{sheets[0].source} and {sheet.source} give {scene.name} different labels. "
                "Choose one with --labels."
            )
    return first
