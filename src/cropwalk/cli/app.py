"""The verbs as commands."""

import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import cropwalk
from cropwalk.cli.console import finish, running, say, show_scores
from cropwalk.cli.options import (
    Bands,
    Data,
    Device,
    Gsd,
    LabelColumn,
    Labels,
    Model,
    Out,
    Overwrite,
    PixelRange,
)
from cropwalk.cli.plots import SeveralSurfaces, plots

app = typer.Typer(
    help="Imagery and a few labels in; a table, a map and a report out. Try `cropwalk demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _version(wanted: bool) -> None:
    if wanted:
        say(f"cropwalk {cropwalk.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None: ...


def _show_prediction(result: "cropwalk.Prediction") -> None:
    say(f"Found {sum(result.counts.values()):,} in {len(result.boxes):,} image(s)")
    for name, count in result.counts.items():
        say(f"{count:10,}  {name}")
    say(f"Table:  {result.table}")
    if result.map:
        say(f"Map:    {result.map}")
    say(f"Report: {result.report}")


@app.command()
def demo(out: Out = Path("cropwalk-demo"), overwrite: Overwrite = False) -> None:
    """Train on a simulated forest and survey another, in about a minute."""
    with running() as progress:
        result = cropwalk.demo(out, overwrite=overwrite, progress=progress)
    say(f"The simulated forest has {', '.join(f'{n} {name}' for name, n in result.truth.items())}")
    _show_prediction(result.prediction)


app.command(cls=SeveralSurfaces)(plots)


@app.command()
def train(
    data: Data,
    out: Out,
    minutes: Annotated[float | None, Option(help="End within this time. The default is 5.")] = None,
    steps: Annotated[int | None, Option(help="Train this many steps instead, repeatably.")] = None,
    seed: Annotated[int, Option(help="Seeds every random choice.")] = 0,
    labels: Labels = None,
    label_column: LabelColumn = None,
    gsd: Gsd = None,
    bands: Bands = None,
    backbones: Annotated[Path | None, Option(help="A folder made by `cropwalk fetch`.")] = None,
    pretrained: Annotated[
        bool,
        Option(
            "--pretrained/--from-scratch", help="From scratch needs no download, but is weaker."
        ),
    ] = True,
    arch: Annotated[str | None, Option(metavar="NAME", help="The network.")] = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a detector on labelled imagery. Ctrl-C keeps the best model so far."""
    options = dict(locals())
    with running() as progress:
        result = cropwalk.train(**options, progress=progress)
    card = result.card
    say(f"{'Stopped' if result.interrupted else 'Finished'} after {card.steps:,} steps")
    say(f"Scores on {card.held_out}:")
    show_scores(card.validation)
    say(f"Model: {result.folder}")
    finish(result)


@app.command()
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
    _show_prediction(result)
    finish(result)


@app.command()
def evaluate(
    model: Model,
    data: Data,
    out: Out,
    labels: Labels = None,
    label_column: LabelColumn = None,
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


@app.command()
def fetch(out: Out = Path("backbones")) -> None:
    """Download the pretrained weights, to carry to a computer that is offline."""
    with running():
        folder = cropwalk.fetch(out)
    say(f"Done. Carry {folder} over, and train with --backbones {folder}")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A console may lack a class name's letters.
            stream.reconfigure(errors="backslashreplace")
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    try:
        app(prog_name="cropwalk")
    except SystemExit as end:
        # Every file is closed by now. Taking the libraries apart would only keep the user waiting.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(int(end.code or 0))
