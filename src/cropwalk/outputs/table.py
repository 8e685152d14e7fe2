"""`results.csv`: UTF-8 with a byte-order mark, which is how Excel knows the encoding."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from cropwalk.core.types import Array
from cropwalk.survey.found import Found

BATCH_ROWS = 20_000


def as_text(text: str) -> str:
    """With an apostrophe in front if a spreadsheet would take it for a formula."""
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@") else text


def _cells(values: Array, decimals: int) -> Iterator[list[object]]:
    """Each column, rounded, with an empty cell for NaN."""
    for column in values.round(decimals).T:
        yield np.where(np.isnan(column), "", column.astype(object)).tolist()


def write_boxes(path: Path, surveyed: Sequence[Found], classes: Sequence[str]) -> None:
    is_placed = any(found.scene.place for found in surveyed)
    header = ["image", "label", "confidence", "xmin", "ymin", "xmax", "ymax"]
    header += ["lon", "lat", "width_m", "height_m"] if is_placed else []
    labels = np.array([as_text(name) for name in classes], object)
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*header, "alternative"])
        for found in surveyed:
            for start in range(0, len(found.boxes), BATCH_ROWS):
                rows = slice(start, start + BATCH_ROWS)
                boxes = found.boxes[rows]
                columns = [[as_text(found.scene.name)] * len(boxes), labels[boxes.label].tolist()]
                columns += [boxes.confidence.tolist(), *boxes.xyxy_px.T.tolist()]
                if is_placed:
                    columns += [*_cells(found.lon_lat[rows], 9), *_cells(found.size_m[rows], 4)]
                columns.append(np.where(boxes.alternative, "true", "false").tolist())
                writer.writerows(zip(*columns, strict=True))
