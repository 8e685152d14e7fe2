"""The report of `check`: counts, a contact sheet of each class, and copies side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from cropwalk.core.progress import Log
from cropwalk.core.types import Array
from cropwalk.imagery import pictures
from cropwalk.imagery.view import Rendering
from cropwalk.labels.checks import Copy
from cropwalk.labels.items import Dataset
from cropwalk.labels.masks import overview
from cropwalk.outputs import table
from cropwalk.outputs.cards import THUMBNAIL_PX, Card, cards, under_mask
from cropwalk.outputs.colours import colour
from cropwalk.outputs.page import write_page

MOST_CLASSES, MOST_COPIES = 30, 48


def write(
    folder: Path,
    dataset: Dataset,
    renderings: Sequence[Rendering],
    counts: Mapping[str, Mapping[str, int]],
    copies: Sequence[Copy],
    log: Log,
) -> None:
    """`report.html`, and every copy in `copies.csv`."""
    items = dataset.items
    rows = {item.scene.name: row for row, item in enumerate(items)}
    side_px, each = (THUMBNAIL_PX, 8) if dataset.task == "classify" else (2 * THUMBNAIL_PX, 4)

    def photo(row: int) -> Array:
        return pictures.in_8_bits(renderings[row].whole(items[row].scene, side_px))

    def labelled(row: int) -> Card:
        item, pixels = items[row], photo(row)
        if item.mask:
            return Card(item.scene.name, "", [under_mask(pixels, overview(item))])
        boxes = item.boxes.moved(pixels.shape[1] / item.scene.rect.width)
        for (x0, y0, x1, y1), k in zip(
            boxes.xyxy_px.astype(int).tolist(), boxes.label, strict=True
        ):
            cv2.rectangle(pixels, (x0, y0), (x1, y1), [*bytes.fromhex(colour(k)[1:])])
        return Card(item.scene.name, "", [pictures.encode(pixels)])

    def pair(copy: Copy) -> Card:
        marks = ["identical" if copy.is_exact else "alike"]
        marks += ["two classes"] * copy.crosses_classes + ["two splits"] * copy.crosses_splits
        both = [pictures.encode(photo(rows[name])) for name in (copy.image, copy.original)]
        return Card(f"{copy.image}\n{copy.original}", ", ".join(marks), both)

    sheets = {}
    for k in np.unique(np.linspace(0, len(dataset.classes) - 1, MOST_CLASSES).round().astype(int)):
        having = [row for row, item in enumerate(items) if k in item.tags or k in item.boxes.label]
        sheets[int(k)] = cards(labelled, having[:: max(-(-len(having) // each), 1)])
    worst = sorted(copies, key=lambda copy: (not copy.crosses_classes, not copy.crosses_splits))
    columns = {name: [getattr(copy, name) for copy in worst] for name in Copy.__annotations__}
    table.write_table(folder / "copies.csv", columns)
    write_page(
        folder / "report.html",
        "check.html",
        dataset=dataset,
        counts=counts,
        sheets=sheets,
        copies=len(copies),
        pairs=cards(pair, worst[:MOST_COPIES]),
        log=log,
    )
