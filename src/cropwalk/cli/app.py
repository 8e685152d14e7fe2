"""The verbs as commands."""

import gc
import io
import os
import sys
from typing import Annotated

import typer
from typer import Option

import cropwalk
from cropwalk.cli.console import say
from cropwalk.cli.demo import demo
from cropwalk.cli.learning import check, fetch, study, train
from cropwalk.cli.plots import SeveralSurfaces, lodging, plots
from cropwalk.cli.review import review
from cropwalk.cli.spray import spray
from cropwalk.cli.stage import stage
from cropwalk.cli.thermal import thermal
from cropwalk.cli.using import evaluate, predict
from cropwalk.cli.weeds import weeds
from cropwalk.cli.wilt import wilt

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


JOBS = lodging, stage, weeds, spray, wilt
for verb in (demo, *JOBS, review, plots, thermal, check, train, evaluate, predict, fetch, study):
    # Left to itself, the list of commands cuts a summary off at the end of its line.
    app.command(cls=SeveralSurfaces, short_help=str(verb.__doc__).split(". ")[0].rstrip("."))(verb)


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
