"""`demo`: the main job from end to end, on a simulated forest."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from cropwalk.api.options import PathLike
from cropwalk.api.predict import predict
from cropwalk.api.results import Prediction
from cropwalk.api.train import Training, train
from cropwalk.core.folders import os_errors, refuse_occupied
from cropwalk.core.progress import Progress
from cropwalk.nets.weights import MissingBackboneError
from cropwalk.simulate.forest import CLASSES, forest


@dataclass(frozen=True)
class Demo:
    """The model, its survey, and the `truth`: how many trees of each class were simulated."""

    training: Training
    prediction: Prediction
    truth: dict[str, int]


def demo(
    out: PathLike = "cropwalk-demo",
    *,
    minutes: float = 0.6,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Demo:
    """Simulate two forests in `out`, train on one for `minutes`, and survey the other."""
    out, progress = Path(out), progress or Progress()
    labelled, mosaic = out / "simulated-labelled.tif", out / "simulated-forest.tif"
    with os_errors(out):
        if not overwrite:
            refuse_occupied(out)
        out.mkdir(parents=True, exist_ok=True)
        progress.note("This forest is simulated. It shows how cropwalk works, not how well")
        progress.stage("Simulating a forest")
        sample, stand = forest(1920, 1280, seed=1), forest(3600, 2400, seed=2, damaged=0.08)
        sample.save(labelled)
        sample.save_labels(labelled.with_suffix(".csv"), labelled.name)
        stand.save(mosaic)

    fit = partial(
        train, labelled, out / "model", minutes=minutes, overwrite=True, progress=progress
    )
    try:
        training = fit()
    except MissingBackboneError:
        progress.note("The pretrained backbone is out of reach, so the demo trains from scratch")
        training = fit(pretrained=False)
    prediction = predict(training.folder, mosaic, out / "survey", overwrite=True, progress=progress)
    return Demo(
        training,
        prediction,
        dict(zip(CLASSES, np.bincount(stand.trees.label).tolist(), strict=True)),
    )
