"""The command that checks a spraying."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import cropwalk
from cropwalk.cli.console import finish, running, say
from cropwalk.cli.options import with_options_of
from cropwalk.cli.thermal import thermal
from cropwalk.cli.using import predict
from cropwalk.core.progress import some


def show_spray(result: "cropwalk.Spray") -> None:
    if answers := result.answers.values():
        unsure = sum(answer.unsure for answer in answers)
        say(f"Answered for {len(answers):,} image(s), of which {unsure:,} unsure")
        for label, count in Counter(answer.label for answer in answers).most_common(10):
            say(f"{count:10,}  {label}")
    is_known = all(tree.action for tree in result.trees)
    for action in ["spray"] * is_known + ["look again"] if result.trees else ():
        names = [tree.tree for tree in result.trees if tree.action == action]
        share = f"{action.capitalize()}: {len(names):,} of {len(result.trees):,} trees"
        say(f"{share} ({some(names, 12)})" if names else share)
    if result.trees:
        say(f"Trees:  {result.folder / 'trees.csv'}")
    say(f"Table:  {result.table}")
    if result.map:
        say(f"Map:    {result.map}")
    say(f"Report: {result.report}")


@with_options_of(predict, "screen", "gsd", "pixel_range", "window")
@with_options_of(thermal)
def spray(
    *,
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="A classifier of canopies, from `train`."),
    ] = None,
    unsprayed: Annotated[
        str | None, Option(metavar="NAMES", help="The classes to spray, if not dry or a dose of 0.")
    ] = None,
    least_cooling: Annotated[
        float, Option(metavar="DEGREES", help="With no model: a tree that cooled less was missed.")
    ] = 1.0,
    **options: Any,
) -> None:
    """Find the trees that the sprayer missed, in thermal images."""
    with running() as progress:
        result = cropwalk.spray(
            model=model,
            unsprayed=unsprayed,
            least_cooling=least_cooling,
            **options,
            progress=progress,
        )
    show_spray(result)
    finish(result)
