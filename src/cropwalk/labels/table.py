"""CSV: a row for each box, with the image, xmin, ymin, xmax, ymax in pixels, and the class."""

import csv
import io
import re
from pathlib import Path

from cropwalk.core.errors import FileError
from cropwalk.labels.sheet import UNNAMED, Sheet, class_column, column_key, read_text

IMAGE_COLUMNS = ("image", "imagepath", "imagename", "filename", "file", "path", "imageid")
CORNERS = ("xmin", "ymin", "xmax", "ymax")
_NO_CLASS = {*IMAGE_COLUMNS, *CORNERS, "", "id", "width", "height", "confidence", "score"}


def _header(lines: list[str]) -> tuple[int, str] | None:
    """The line that names the corners, below any title, and the delimiter that splits it."""
    for number, line in enumerate(lines[:50]):
        for delimiter in ",;\t|":
            if set(CORNERS) <= set(map(column_key, line.split(delimiter))):
                return number, delimiter
    return None


def _text(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking text for a formula."""
    return re.sub(r"^'(?=[-=+@])", "", cell)


def _check_marks(path: Path, numbers: list[str], delimiter: str) -> None:
    """Refuse `1.272` or `1,272` where nothing shows whether it is 1272 or a little over 1."""
    for mark in "," if delimiter == "," else ",.":
        marked = [cell for cell in numbers if mark in cell]
        in_threes = all(re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell) for cell in marked)
        if marked and in_threes and len(marked) < len(numbers):
            raise FileError(
                path, f"{marked[0]} may have thousands or decimals. Save it with plain numbers."
            )


def read(path: Path, label_column: str | None) -> list[Sheet] | None:
    """None if it is some other table. A row with no corners marks an image with no objects."""
    lines = io.StringIO(read_text(path), newline=None).readlines()
    if (found := _header(lines)) is None:
        return None
    top, delimiter = found
    rows = csv.reader(lines[top:], delimiter=delimiter, skipinitialspace=True)
    header = [name.strip() for name in next(rows)]
    keys = [column_key(name) for name in header]
    spare = [key for key in keys if key not in _NO_CLASS and not key.startswith("unnamed")]
    label = class_column(path, header, label_column, spare)
    image = next((keys.index(key) for key in IMAGE_COLUMNS if key in keys), None)
    if image is None:
        raise FileError(path, "needs a column called image, with each image's file name.")
    sheets: dict[str, Sheet] = {}
    numbers: list[str] = []
    try:
        for row in rows:
            cells = [cell.strip() for cell in row] + [""] * len(header)
            if not any(cells) or cells[: len(header)] == header:
                continue
            if any(cells[len(header) :]):
                raise ValueError("it has more cells than the header")
            if not (name := _text(cells[image])):
                raise ValueError("it names no image")
            sheet = sheets.setdefault(name, Sheet(path, name))
            if any(corners := [cells[keys.index(key)] for key in CORNERS]):
                numbers += corners
                points = [float(cell.replace(",", ".")) for cell in corners]
                sheet.add(UNNAMED if label is None else _text(cells[label]), points)
    except (ValueError, csv.Error) as error:
        line = top + rows.line_num
        raise FileError(path, f"line {line}: {error}. Correct or remove it.") from error
    _check_marks(path, numbers, delimiter)
    values = [value for sheet in sheets.values() for box in sheet.corners for value in box]
    if values and 0 < max(values) <= 1:
        raise FileError(path, "has no coordinate above 1. Give the boxes in pixels.")
    return list(sheets.values())
