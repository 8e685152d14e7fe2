"""One copy of a data set of classes that every model of a study gets: split, and by condition."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from cropwalk.core.errors import CropwalkError, FileError
from cropwalk.core.progress import Log
from cropwalk.core.threads import ordered_map
from cropwalk.core.types import Array
from cropwalk.imagery import pictures
from cropwalk.imagery.scaling import plain_renderings
from cropwalk.labels import copies, folds, keys
from cropwalk.labels.groups import grouped_by
from cropwalk.labels.items import Dataset
from cropwalk.labels.targets import is_measured
from cropwalk.ops.framing import KEPT_PX
from cropwalk.outputs.table import write_table
from cropwalk.studies.tables import Paper


@dataclass(frozen=True)
class Staged:
    """The files in `folder`, each with its class, its condition and its unit of resampling."""

    folder: Path
    classes: tuple[str, ...]
    paths: list[Path]
    labels: Array
    conditions: Array
    resampled: Array
    is_test: Array
    held_out: str


def _reduced(pixels: Array, factor: float) -> Array:
    """As from `factor` times as high, at the same size."""
    size = np.array(pixels.shape[1::-1])
    small = cv2.resize(
        pixels, np.ceil(size / factor).astype(int).tolist(), interpolation=cv2.INTER_AREA
    )
    return cv2.resize(small, size.tolist(), interpolation=cv2.INTER_CUBIC)


def stage(
    dataset: Dataset,
    paper: Paper,
    folder: Path,
    by: str | None,
    group_by: str | None,
    labels: Path | None,
    log: Log,
) -> Staged:
    """The data set's `test` or else `val` split is scored. Without one, a fold is held out."""
    items = dataset.items
    if any(len(item.tags) != 1 for item in items) or is_measured(dataset):
        raise CropwalkError(f"This study needs one class to each image in {dataset.layout.folder}.")
    scenes, tags = [item.scene for item in items], np.array([item.tags[0] for item in items])
    renderings = plain_renderings(scenes)
    grouping = grouped_by(
        group_by, scenes, copies.prints(scenes, renderings, log), dataset, labels, log
    )
    splits = np.array([item.split or "" for item in items])
    if own := [name for name in ("test", "val") if 0 < (splits == name).sum() < len(items)]:
        is_test, held_out = splits == own[0], f"the data set's {own[0]} split"
        is_used = np.ones(len(items), bool)
    else:
        every = folds.cross_folds(grouping, tags)
        if not len(every.held):
            raise CropwalkError(f"{dataset.layout.folder} has too few different images to study.")
        best = int(every.held.sum(axis=1).argmax())
        is_test, is_used, held_out = (
            every.held[best],
            every.held[best] | every.taught[best],
            every.words,
        )
    values = (
        keys.values(by, [scene.name for scene in scenes], dataset.layout, labels, log)
        if by
        else None
    )

    def copied(row: int) -> Sequence[tuple[int, Path, str]] | FileError:
        try:
            pixels = pictures.in_8_bits(renderings[row].whole(scenes[row], KEPT_PX))
        except FileError as error:
            return error
        made = []
        reductions = {values[row]: 1.0} if values else paper.reductions or {"": 1}
        for number, (condition, factor) in enumerate(reductions.items()):
            # The name keeps the sequence, and keeps the copies of one image in one fold.
            name = (
                f"{grouping.place[grouping.unit[row]]:07}_aug{row * len(reductions) + number}.png"
            )
            path = folder / ("test" if is_test[row] else "train") / name
            path.parent.mkdir(exist_ok=True)
            Image.fromarray(_reduced(pixels, factor)).save(path, compress_level=1)
            made.append((row, path, condition))
        return made

    made = log.sifted(ordered_map(copied, np.flatnonzero(is_used).tolist(), 2))
    rows, paths, conditions = map(list, zip(*(each for some in made for each in some), strict=True))
    resampled = np.zeros(len(rows), int)
    resampled[is_test[rows]] = grouping.resampled_among(np.array(rows)[is_test[rows]])
    staged = Staged(
        folder,
        dataset.classes,
        paths,
        tags[rows],
        np.array(conditions),
        resampled,
        is_test[rows],
        held_out,
    )
    columns: dict[str, Iterable[object]] = {
        "image": [path.relative_to(folder).as_posix() for path in paths],
        "label": [dataset.classes[k] for k in staged.labels],
        "condition": conditions,
        "group": np.where(staged.is_test, resampled, grouping.group[rows]),
    }
    write_table(folder / "metadata.csv", columns)
    return staged
