"""`predict`: a model and imagery in; a table, a map and a report out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cropwalk.api.options import Names, PathLike, band_names
from cropwalk.api.surveying import Settings, surveying
from cropwalk.core.errors import CropwalkError
from cropwalk.core.folders import os_errors
from cropwalk.core.progress import Log, Outcome, Progress
from cropwalk.core.types import Array, Boxes
from cropwalk.imagery.find import inspect_all, named_images
from cropwalk.models.folder import Model
from cropwalk.ops.decode import LEAST_CONFIDENCE
from cropwalk.outputs import survey_report


@dataclass(frozen=True)
class Results(Outcome):
    """The files of a results folder."""

    folder: Path

    @property
    def table(self) -> Path:
        return self.folder / "results.csv"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def map(self) -> Path | None:
        """None if no image has a place on Earth."""
        return path if (path := self.folder / "results.gpkg").exists() else None


@dataclass(frozen=True)
class Prediction(Results):
    """Each image's `boxes`, whose labels index `classes`, and their centres' (N, 2) `lon_lat`."""

    classes: tuple[str, ...]
    boxes: Mapping[str, Boxes]
    lon_lat: Mapping[str, Array]

    @property
    def counts(self) -> dict[str, int]:
        """The number of objects of each class."""
        boxes = Boxes.joined(list(self.boxes.values()))
        counts = np.bincount(boxes.label[~boxes.alternative], minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))


def predict(
    model: PathLike,
    inputs: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    min_confidence: float | None = None,
    gsd: float | None = None,
    bands: Names | None = None,
    pixel_range: tuple[float, float] | None = None,
    window: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Prediction:
    """Find the model's objects in photos, folders or rasters, and write the results to `out`.

    The same call on an unfinished `out` carries on. Unreadable images are listed in `skipped`.
    """
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise CropwalkError(f"--min-confidence must be from 0 to 1, but is {min_confidence}.")
    log, out = Log(progress), Path(out)
    paths = inputs if isinstance(inputs, Sequence) and not isinstance(inputs, str) else [inputs]
    with os_errors(out):
        loaded = Model.load(Path(model))
        card = loaded.card
        least = card.threshold if min_confidence is None else max(min_confidence, LEAST_CONFIDENCE)
        settings = Settings(least, band_names(bands), gsd, pixel_range, window)
        files = named_images([Path(path) for path in paths])
        scenes = inspect_all(files, settings.bands, log)
        with surveying(loaded, files, scenes, settings, out, overwrite, device, log) as run:
            surveyed, folder = run
            if seconds := sum(int(found.boxes.alternative.sum()) for found in surveyed):
                log.note(
                    f"Below the model's threshold of {card.threshold}, the table also lists less "
                    f"likely classes of an object: {seconds:,} rows where `alternative` is true. "
                    "The counts and the map have each object once"
                )
            survey_report.write_report(folder / "report.html", surveyed, card, least, log)
    return Prediction(
        out,
        card.classes,
        {found.scene.name: found.boxes for found in surveyed},
        {found.scene.name: found.lon_lat for found in surveyed},
        notes=log.notes,
        skipped=log.skipped,
    )
