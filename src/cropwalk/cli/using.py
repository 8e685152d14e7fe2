"""The commands that start from a model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cropwalk
from cropwalk.cli.console import finish, running, say, show_prediction, show_scores
from cropwalk.cli.options import (
    Background,
    Bands,
    By,
    Data,
    Device,
    GroupBy,
    Gsd,
    LabelColumn,
    Labels,
    Model,
    Out,
    Overwrite,
    PixelRange,
)


def predict(
    model: Model,
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Photos, folders or GeoTIFFs.")
    ],
    out: Out,
    min_confidence: Annotated[
        float | None, Option(metavar="P", help="From 0 to 1. The default was chosen in training.")
    ] = None,
    gsd: Gsd = None,
    bands: Bands = None,
    pixel_range: PixelRange = None,
    window: Annotated[
        int | None, Option(metavar="PIXELS", help="Smaller takes less memory.")
    ] = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Survey imagery into a table, a map and a report. Run it again to carry on."""
    options = dict(locals())
    with running() as progress:
        result = cropwalk.predict(**options, progress=progress)
    show_prediction(result)
    finish(result)


def evaluate(
    model: Model,
    data: Data,
    out: Out,
    by: By = None,
    group_by: GroupBy = None,
    labels: Labels = None,
    label_column: LabelColumn = None,
    background: Background = None,
    gsd: Gsd = None,
    bands: Bands = None,
    pixel_range: PixelRange = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Score a model on labelled imagery that it was not trained on."""
    options = dict(locals())
    with running() as progress:
        result = cropwalk.evaluate(**options, progress=progress)
    show_scores(result.scores)
    say(f"Report: {result.report}")
    finish(result)
