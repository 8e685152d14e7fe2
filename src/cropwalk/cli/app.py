"""The verbs as commands."""

import gc
import io
import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import cropwalk
from cropwalk.cli.console import finish, running, say, show_prediction, show_scores
from cropwalk.cli.options import (
    Backbones,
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
    Recipe,
    Seed,
    Steps,
    Task,
)
from cropwalk.cli.plots import SeveralSurfaces, lodging, plots, show_plots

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


@app.command()
def demo(out: Out = Path("cropwalk-demo"), overwrite: Overwrite = False) -> None:
    """Survey a simulated forest and a simulated wheat trial, in about a minute."""
    with running() as progress:
        result = cropwalk.demo(out, overwrite=overwrite, progress=progress)
    say(f"The simulated forest has {', '.join(f'{n} {name}' for name, n in result.truth.items())}")
    show_prediction(result.prediction)
    counts = ", ".join(f"{n} {name}" for name, n in result.lodging_truth.items())
    say(f"The simulated trial's lodging is {counts}")
    show_plots(result.lodging)


@app.command()
def check(
    data: Data,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FOLDER", help="For the report; else a temporary folder."),
    ] = None,
    task: Task = None,
    group_by: GroupBy = None,
    labels: Labels = None,
    label_column: LabelColumn = None,
    background: Background = None,
    bands: Bands = None,
    overwrite: Overwrite = False,
) -> None:
    """Look for unreadable files, broken labels, rare classes and copies."""
    options = dict(locals())
    options["out"] = out or tempfile.mkdtemp(prefix="cropwalk-check-")
    with running() as progress:
        result = cropwalk.check(**options, progress=progress)
    say("".join(f"{split:>8}" for split in result.counts) + f"  class, to {result.task}")
    for name in next(iter(result.counts.values()), ()):
        say("".join(f"{split[name]:8,}" for split in result.counts.values()) + f"  {name}")
    say(f"Report: {result.report}")
    finish(result)


app.command(cls=SeveralSurfaces)(plots)
app.command(cls=SeveralSurfaces)(lodging)


@app.command()
def train(
    data: Data,
    out: Out,
    minutes: Annotated[float | None, Option(help="End within this time. The default is 5.")] = None,
    steps: Steps = None,
    seed: Seed = 0,
    task: Task = None,
    group_by: GroupBy = None,
    labels: Labels = None,
    label_column: LabelColumn = None,
    order: Annotated[
        str | None,
        Option(metavar="NAMES", help="Classes on a scale, first to last; or numbers; or none."),
    ] = None,
    error_rate: Annotated[
        float, Option(metavar="SHARE", help="How many of a classifier's sure answers may be wrong.")
    ] = 0.05,
    background: Background = None,
    gsd: Gsd = None,
    bands: Bands = None,
    backbones: Backbones = None,
    pretrained: Annotated[
        bool,
        Option(
            "--pretrained/--from-scratch", help="From scratch needs no download, but is weaker."
        ),
    ] = True,
    arch: Annotated[
        str | None,
        Option(metavar="NAME", help="The network; for a classifier, any of timm's or a paper's."),
    ] = None,
    recipe: Recipe = "fast",
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a classifier, detector or segmenter. Ctrl-C keeps the best model so far."""
    options = dict(locals())
    with running() as progress:
        result = cropwalk.train(**options, progress=progress)
    card = result.card
    work = f"after {card.steps:,} steps" if card.steps else f"a head on {card.backbone}"
    say(f"{'Stopped' if result.interrupted else 'Finished'} {work}")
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
    show_prediction(result)
    finish(result)


@app.command()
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


@app.command()
def fetch(
    out: Out = Path("backbones"),
    arch: Annotated[str | None, Option(metavar="NAME", help="Another than the defaults.")] = None,
) -> None:
    """Download the pretrained weights, to carry to a computer that is offline."""
    with running():
        folder = cropwalk.fetch(out, arch=arch)
    say(f"Done. Carry {folder} over, and train with --backbones {folder}")


@app.command()
def study(
    paper: Annotated[str, Argument(metavar="PAPER", help="lodging")],
    data: Data,
    out: Out,
    minutes: Annotated[float | None, Option(help="For each network. The default is 3.")] = None,
    steps: Steps = None,
    recipe: Recipe = "fast",
    seed: Seed = 0,
    by: By = None,
    group_by: GroupBy = None,
    labels: Labels = None,
    label_column: LabelColumn = None,
    backbones: Backbones = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Repeat a paper's comparison of models on your data. Run it again to carry on."""
    options = dict(locals())
    with running() as progress:
        result = cropwalk.study(**options, progress=progress)
    say(f"{'accuracy':>10}{'F1':>10}{'seconds':>10}  model")
    for trial in result.trials:
        accuracy, f1 = trial.scores.accuracy or 0, trial.scores.f1 or 0
        say(f"{accuracy:10.3f}{f1:10.3f}{trial.seconds:10.0f}  {trial.model}")
    say(f"Table:  {result.table}")
    say(f"Report: {result.report}")
    finish(result)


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
