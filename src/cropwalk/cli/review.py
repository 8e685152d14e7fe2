"""`cropwalk review`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cropwalk
from cropwalk.cli.console import finish, running, say
from cropwalk.cli.options import Backbones, Bands, Steps


def review(
    inputs: Annotated[
        list[Path],
        Argument(metavar="OUT|PHOTOS...", help="A results folder, or imagery with no labels yet."),
    ],
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FOLDER", help="For imagery: where to keep the labels."),
    ] = None,
    task: Annotated[
        str | None, Option(metavar="NAME", help="For imagery: classify, or detect to draw boxes.")
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="NAMES", help="Classes to add: maize,weed.")
    ] = None,
    images: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Where the run's imagery is, if it moved.")
    ] = None,
    port: Annotated[int, Option(metavar="N", help="By default, any that is free.")] = 0,
    browser: Annotated[bool, Option("--browser/--no-browser", help="Open the page.")] = True,
    export: Annotated[
        bool, Option("--export", help="Only write the reviewed results and labels.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace an edited export, or other work in -o.")
    ] = False,
    minutes: Annotated[float | None, Option(help="To train a whole model for.")] = None,
    steps: Steps = None,
    arch: Annotated[str | None, Option(metavar="NAME", help="As for `train`.")] = None,
    backbones: Backbones = None,
    bands: Bands = None,
) -> None:
    """Correct results or label new imagery in the browser, and retrain."""
    options = {k: v for k, v in locals().items() if k not in ("browser", "export")}
    with running() as progress:
        page = cropwalk.review(**options, progress=progress)
        if export:
            with page:
                say(page.export(overwrite))
    if not export:
        say(f"Review at {page.url}")
        say("Each correction is saved at once. Ctrl-C here ends it.")
        with suppress(KeyboardInterrupt), page:
            if browser:
                import webbrowser

                webbrowser.open(page.url)
            with suppress(KeyboardInterrupt):
                page.wait()
    finish(page)
