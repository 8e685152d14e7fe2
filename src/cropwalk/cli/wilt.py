"""The command for pine wilt."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import cropwalk
from cropwalk.cli.console import finish, running, say
from cropwalk.cli.options import with_options_of
from cropwalk.cli.using import predict


@with_options_of(predict)
def wilt(
    model: Annotated[
        Path | None, Option(metavar="FOLDER", help="A detector made by `cropwalk train`.")
    ] = None,
    classes: Annotated[
        str | None,
        Option(metavar="NAMES", help="The classes that count as diseased. The default is all."),
    ] = None,
    terrain: Annotated[
        Path | None, Option(metavar="FILE", help="A GeoTIFF of the ground's altitudes.")
    ] = None,
    poses: Annotated[
        Path | None,
        Option(metavar="FILE", help="The cameras' positions and angles: a table, or a geo.txt."),
    ] = None,
    poses_crs: Annotated[
        str | None, Option(metavar="CRS", help="Of the pose file's x and y, such as EPSG:4547.")
    ] = None,
    mounting: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Where a photo's top points on the aircraft: nose, right, tail or left. "
            "Or gimbal, if the pose file's pitch is -90 for straight down.",
        ),
    ] = None,
    focal_mm: Annotated[
        float | None,
        Option(metavar="MM", help="The lens's 35 mm equivalent, if the photos don't say."),
    ] = None,
    gps_error: Annotated[
        float | None,
        Option(metavar="METRES", help="How good the positions are. The default is 2, or RTK's."),
    ] = None,
    **options: Any,
) -> None:
    """List each diseased tree of a flight or a mosaic once, with its place, for a crew."""
    own = {name: value for name, value in locals().items() if name != "options"}
    with running() as progress:
        result = cropwalk.wilt(**own, **options, progress=progress)
    say(f"Diseased trees on the map: {len(result.trees):,}")
    for name, count in result.counts.items():
        say(f"{count:10,}  {name}")
    if result.unplaced:
        say(f"What was found in {len(result.unplaced):,} image(s) with no place is in boxes.csv")
    files = {"Table": result.table, "Map": result.map, "Zones": result.zones, "Crew": result.sheet}
    for name, path in (files | {"Report": result.report}).items():
        if path:
            say(f"{name + ':':8}{path}")
    finish(result)
