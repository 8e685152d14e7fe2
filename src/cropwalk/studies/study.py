"""`study`: train each of a paper's models for the same time, and score all on the same images."""

import re
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from cropwalk.api.evaluate import evaluate
from cropwalk.api.options import PathLike, reading, require_positive
from cropwalk.api.results import Results
from cropwalk.api.train import train
from cropwalk.core.card import Calibration
from cropwalk.core.errors import CropwalkError
from cropwalk.core.folders import os_errors
from cropwalk.core.progress import Log, Progress
from cropwalk.labels.dataset import read_dataset
from cropwalk.nets.weights import MissingBackboneError
from cropwalk.ops.answers import Answers
from cropwalk.ops.bootstrap import with_intervals
from cropwalk.ops.class_metrics import AnswerTally
from cropwalk.outputs import study_report
from cropwalk.outputs.study_report import Trial
from cropwalk.studies.staging import Staged, stage
from cropwalk.studies.tables import PAPERS, Entry
from cropwalk.survey.journal import fingerprint, open_journal

DEFAULT_MINUTES = 3.0


@dataclass(frozen=True)
class Study(Results):
    """Each model's `experiment`, `model`, `pretrained`, `steps`, `seconds` and `scores`."""

    trials: tuple[Trial, ...]


def study(
    paper: str,
    data: PathLike,
    out: PathLike,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    recipe: str = "fast",
    seed: int = 0,
    by: str | None = None,
    group_by: str | None = None,
    labels: PathLike | None = None,
    label_column: str | None = None,
    backbones: PathLike | None = None,
    device: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Study:
    """Run a paper's comparison on `data`, with `minutes` (default 3) for each network.

    The same call on an unfinished `out` carries on with the models that are left.
    """
    if paper not in PAPERS:
        raise CropwalkError(f"There is no study called {paper}. Choose from {', '.join(PAPERS)}.")
    require_positive(minutes=minutes, steps=steps)
    log, out, table = Log(progress), Path(out), PAPERS[paper]
    minutes = minutes or (None if steps or recipe == "paper" else DEFAULT_MINUTES)
    options = {"minutes": minutes, "steps": steps, "seed": seed, "recipe": recipe}
    how = reading("classify", labels, label_column, None, None)
    with os_errors(out):
        dataset = read_dataset(Path(data), "check", log, how)
        files = {item.scene.name: item.scene.path for item in dataset.items}
        tags = [dataset.classes, [item.tags for item in dataset.items]]
        run = fingerprint(files, paper, tags, options, by, group_by)
        with (
            open_journal(out, run, overwrite) as journal,
            tempfile.TemporaryDirectory(prefix=".data-", dir=out) as scratch,
        ):
            staged = stage(dataset, table, Path(scratch), by, group_by, how.labels, log)
            if done := journal.done():
                log.progress.note(f"resumed {len(done)} of {len(table.entries)} models")
            trials = []
            for entry in table.entries:
                if (key := f"{entry.experiment}/{entry.model}", 0) not in done:
                    log.progress.note(f"Training {entry.model}")
                    trial = (
                        _classical(entry, staged, seed)
                        if entry.classical
                        else _network(
                            entry,
                            staged,
                            out,
                            options | {"backbones": backbones, "device": device},
                            log,
                        )
                    )
                    journal.add(key, 0, np.frombuffer(trial.to_json().encode(), np.uint8), None)
                trials.append(Trial.model_validate_json(next(journal.parts(key)).tobytes()))
            log.note(
                "These had no pretrained weights within reach, so they trained from scratch and "
                "score lower than they could",
                [t.model for t in trials if t.steps and not t.pretrained],
            )
            with journal.publishing() as folder:
                condition = by or table.condition
                study_report.write(folder, table.title, trials, condition, staged.held_out, log)
    return Study(out, tuple(trials), notes=log.notes, skipped=log.skipped)


class _Quiet(Progress):
    """Passes on the progress of one model, but not its notes."""

    def __init__(self, progress: Progress) -> None:
        self.stage, self.update = progress.stage, progress.update  # type: ignore[method-assign]


def _network(entry: Entry, staged: Staged, out: Path, options: dict[str, Any], log: Log) -> Trial:
    name = re.sub(r"\W+", "-", f"{entry.experiment} {entry.model}").lower()
    model, shared = out / "models" / name, {"group_by": "group", "label_column": "label"}
    options = {**options, **entry.options, **shared, "progress": _Quiet(log.progress)}
    if "arch" not in options:
        options["recipe"] = "fast"
    start = time.monotonic()
    try:
        training = train(staged.folder, model, overwrite=True, **options)
    except MissingBackboneError:
        start = time.monotonic()
        training = train(staged.folder, model, overwrite=True, pretrained=False, **options)
    seconds = time.monotonic() - start
    if training.interrupted:
        raise KeyboardInterrupt
    with tempfile.TemporaryDirectory(prefix=".scores-", dir=out) as scratch:
        scores = evaluate(
            model,
            staged.folder,
            scratch,
            by="condition",
            group_by="group",
            progress=options["progress"],
        ).scores
    card = training.card
    return Trial(
        experiment=entry.experiment,
        model=entry.model,
        pretrained=card.pretrained,
        steps=card.steps,
        seconds=seconds,
        scores=scores,
        history=card.history if card.steps else (),
    )


def _classical(entry: Entry, staged: Staged, seed: int) -> Trial:
    from cropwalk.studies import classical

    start, is_test = time.monotonic(), staged.is_test
    features = np.array([classical.described(np.asarray(Image.open(p))) for p in staged.paths])
    said = classical.answered(
        str(entry.classical), features[~is_test], staged.labels[~is_test], features[is_test], seed
    )
    seconds, ticks = time.monotonic() - start, np.eye(len(staged.classes), dtype=bool)
    answers = Answers.of(99.0 * ticks[said], 0 * said, staged.classes, Calibration(kind="one"))
    tally = AnswerTally(answers, ticks[staged.labels[is_test]])
    scores = with_intervals(tally, staged.resampled[is_test], staged.conditions[is_test].tolist())
    return Trial(experiment=entry.experiment, model=entry.model, seconds=seconds, scores=scores)
