"""`evaluate`: a model's scores on labelled imagery."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cropwalk.api.options import Names, PathLike, band_names
from cropwalk.api.predict import Results
from cropwalk.api.surveying import Settings, surveying
from cropwalk.core.card import Scores
from cropwalk.core.errors import CropwalkError
from cropwalk.core.folders import os_errors
from cropwalk.core.progress import Log, Progress, some
from cropwalk.core.types import Boxes
from cropwalk.labels.dataset import read_dataset
from cropwalk.models.folder import Model
from cropwalk.ops.decode import LEAST_CONFIDENCE
from cropwalk.ops.metrics import Tally
from cropwalk.outputs import score_report


@dataclass(frozen=True)
class Evaluation(Results):
    scores: Scores


def evaluate(
    model: PathLike,
    data: PathLike,
    out: PathLike,
    *,
    labels: PathLike | None = None,
    label_column: str | None = None,
    gsd: float | None = None,
    bands: Names | None = None,
    pixel_range: tuple[float, float] | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Evaluation:
    """Score a model on `data`, or on its test split (else its validation split) if it has one.

    The table in `out` goes down to a confidence of 0.001, so that other tools can score it too.
    """
    log, out = Log(progress), Path(out)
    settings = Settings(LEAST_CONFIDENCE, band_names(bands), gsd, pixel_range)
    with os_errors(out):
        loaded = Model.load(Path(model))
        card = loaded.card
        label_path = Path(labels) if labels else None
        dataset = read_dataset(
            Path(data), "evaluate", log, label_path, label_column, settings.bands
        )
        unknown = [name for name in dataset.classes if name not in card.classes]
        if len(unknown) == len(dataset.classes):
            raise CropwalkError(
                f"The classes in {data} ({some(unknown)}) are none of the model's "
                f"({some(card.classes)}). Spell them alike."
            )
        log.note("The model doesn't know these classes, so they score 0", unknown)
        classes = [*card.classes, *unknown]
        renumbered = np.array([classes.index(name) for name in dataset.classes])
        truth = {
            i.scene.name: Boxes.of(i.boxes.xyxy_px, renumbered[i.boxes.label])
            for i in dataset.items
        }
        scenes = [item.scene for item in dataset.items]
        files = {scene.name: scene.path for scene in scenes}
        every = Boxes.joined(list(truth.values()))
        digest = hashlib.sha256(every.xyxy_px.tobytes() + every.label.tobytes()).hexdigest()
        settings = replace(settings, labels_digest=digest)
        with surveying(loaded, files, scenes, settings, out, overwrite, device, log) as run:
            surveyed, folder = run
            true = [truth[found.scene.name] for found in surveyed]
            tally = Tally([found.boxes for found in surveyed], true, classes)
            scores = tally.scores(card.threshold)
            (folder / "scores.json").write_text(scores.model_dump_json(indent=2), "utf-8")
            score_report.write_report(folder / "report.html", surveyed, tally, scores, log)
    return Evaluation(out, scores, notes=log.notes, skipped=log.skipped)
