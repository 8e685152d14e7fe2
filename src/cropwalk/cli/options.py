"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[Path, Argument(metavar="MODEL", help="A folder made by `cropwalk train`.")]
Data = Annotated[
    Path,
    Argument(
        metavar="DATA", help="Images with boxes: a data set's root, one split's folder or a mosaic."
    ),
]
Out = Annotated[Path, Option("--out", "-o", metavar="FOLDER", help="Where to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier work in that folder.")]
Labels = Annotated[
    Path | None, Option(help="The label file or folder, if it isn't beside the images.")
]
LabelColumn = Annotated[
    str | None,
    Option(metavar="NAME", help="The column of a table or GIS layer that holds the class."),
]
Gsd = Annotated[float | None, Option(metavar="METRES", help="The size of a pixel on the ground.")]
Bands = Annotated[
    str | None, Option(metavar="NAMES", help="The bands in the file's order: blue,green,red,nir.")
]
PixelRange = Annotated[
    tuple[float, float] | None,
    Option(
        metavar="LOW HIGH", help="The values of black and white, for pixels unlike the model's."
    ),
]
Device = Annotated[str | None, Option(metavar="NAME", help="cpu, cuda or cuda:N.")]
