"""`lodging`: a trial's plots, with a classifier's class or score for each."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cropwalk.api.options import PathLike, require_share
from cropwalk.api.plot_options import PlotOptions
from cropwalk.api.plots import Plots, trial_run, write_trial
from cropwalk.core.errors import CropwalkError
from cropwalk.core.folders import os_errors
from cropwalk.core.progress import Log, Progress
from cropwalk.core.threads import ordered_map
from cropwalk.imagery import pictures
from cropwalk.imagery.view import reduced
from cropwalk.models import runtime
from cropwalk.models.folder import Model
from cropwalk.ops.framing import KEPT_PX
from cropwalk.outputs.answer_files import answer_columns
from cropwalk.survey.classify import Looking
from cropwalk.trials.crops import plot_crops
from cropwalk.trials.trial import Flight


def lodging(
    images: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    model: PathLike | None = None,
    min_confidence: float | None = None,
    crops: bool = False,
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> Plots:
    """`plots`, and with a `model` each plot's label, confidence and `unsure` in each flight.

    Without one it writes the crops to train one on.
    """
    require_share(min_confidence=min_confidence)
    log, out, settings = Log(progress), Path(out), PlotOptions(**options)
    with os_errors(out):
        looking = _looking(Path(model), device) if model else None
        more = [looking.model.fingerprint(), min_confidence] if looking else []
    with trial_run(images, out, settings, overwrite, log, *more) as (trial, folder):
        extra = []
        if looking:
            extra = [_judged(each, looking, min_confidence, log) for each in trial.flights]
        else:
            column = f"COLUMN@{trial.flights[-1].scene.path.stem}"
            log.note(
                "There is no --model, so the plots have traits but no lodging class. To make one, "
                "score some plots in a column of the field book, and run this with --field-book. "
                f'Then: cropwalk train "{out}" --label-column "{column}" -o model'
            )
        card = looking.model.card if looking else None
        columns = write_trial(folder, trial, log, extra, crops or not looking, card)
    return Plots(out, trial, columns, notes=log.notes, skipped=log.skipped)


def _looking(folder: Path, device: str | None) -> Looking:
    model = Model.load(folder)
    if model.card.task != "classify" or model.card.scaling.pixel_type != "uint8":
        raise CropwalkError(
            f"{folder} is not a classifier of 8-bit pictures. Train one on the crops that "
            "`cropwalk plots --crops` writes."
        )
    return Looking(model, runtime.start(model, device))


def _judged(
    flight: Flight, looking: Looking, least: float | None, log: Log
) -> dict[str, list[object]]:
    """Columns with a value for each plot; None for one that the flight did not see."""
    log.progress.stage(f"Looking at the plots of {flight.scene.name}")
    is_seen = flight.is_seen
    crops = ((index, crop) for index, crop in plot_crops(flight) if is_seen[index])
    rows = {}
    for index, row in ordered_map(
        lambda each: (each[0], looking.at(reduced(pictures.in_8_bits(each[1].pixels), KEPT_PX))),
        crops,
        looking.runtime.workers,
    ):
        rows[index] = row
        log.progress.update(len(rows) / is_seen.sum())
    answers = looking.answers([rows[index] for index in sorted(rows)], least)
    if answers.unfamiliar.sum() > len(answers) / 2:
        log.note(
            f"Most plots of {flight.scene.name} look unlike the model's training crops, so they "
            "are unsure. Score some of them, and train again"
        )
    columns: dict[str, list[object]] = {}
    for name, values in answer_columns(answers).items():
        spread = np.full(len(is_seen), None, object)
        spread[is_seen] = values.tolist()
        columns[name] = spread.tolist()
    return columns
