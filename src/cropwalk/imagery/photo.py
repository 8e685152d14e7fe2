"""Photos, read as they are displayed: turned by their EXIF orientation, in RGB."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from cropwalk.core.errors import FileError
from cropwalk.core.types import Array, Rect
from cropwalk.imagery.bands import RGB, by_name, given_names
from cropwalk.imagery.scene import Level, Scene

FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=FORMATS) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise FileError(
            path,
            f"claims more than the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6} "
            "megapixels for a photo. If it is a mosaic, export it as a GeoTIFF.",
        ) from error
    except UnidentifiedImageError as error:
        raise FileError(path, "is not a readable image. Copy it again from its source.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise FileError(path, f"can't be read ({error}). Copy it again from its source.") from error


class Photo(Scene):
    streams = False

    @classmethod
    def inspect(cls, path: Path, name: str, bands: Sequence[str] | None) -> "Photo":
        with _opened(path) as image:
            width, height = image.size
            # Pillow reports a TIFF's size already turned.
            if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (
                5,
                6,
                7,
                8,
            ):
                width, height = height, width
        names = given_names(path, bands, 3, has_alpha=False) if bands else RGB
        return cls(path, name, Rect(0, 0, width, height), by_name(names), "uint8")

    @contextmanager
    def open(self, bands: Sequence[str], most_reduction: int) -> Iterator[Level]:
        indices = self.band_indices(bands)
        with _opened(self.path) as image:
            width, height = image.size
            least = (max(width // most_reduction, 1), max(height // most_reduction, 1))
            draft = image.draft(None, least) if most_reduction > 1 else None
            ratio = draft[1][2] / width if draft else 1.0
            ImageOps.exif_transpose(image, in_place=True)
            mode = "RGBA" if image.has_transparency_data else "RGB"
            shown = image if image.mode == mode else image.convert(mode)
            planes = [np.asarray(plane) for plane in shown.split()]
            whole = Rect(0, 0, *shown.size)
            del image, shown
        valid = planes[3] > 0 if mode == "RGBA" else None

        def read(rect: Rect) -> tuple[list[Array], Array | None]:
            part = rect.within(whole)
            return [planes[i][part] for i in indices], None if valid is None else valid[part]

        yield Level(whole, (ratio, ratio), (whole.width, 1), read)
