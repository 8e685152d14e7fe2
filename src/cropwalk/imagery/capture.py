"""When and where a photo was taken."""

import re
import struct
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from PIL import ExifTags, Image

_TIME = re.compile(
    r"(?<!\d)(20\d\d)[-_:]?(\d\d)[-_:]?(\d\d)[-_ T]?(\d\d)[-_.:]?(\d\d)[-_.:]?(\d\d)"
)
_HEIGHT = re.compile(rb"RelativeAltitude(?:=\"|>)([-+]?\d+\.?\d*)")


def time_in(text: str) -> float | None:
    """The seconds of a date and time in `text`, such as `DJI_20260630102428`, in no time zone."""
    if found := _TIME.search(text):
        with suppress(ValueError):
            return datetime(*map(int, found.groups()), tzinfo=UTC).timestamp()  # type: ignore[arg-type,misc]
    return None


@dataclass(frozen=True)
class Capture:
    """`height_m` is a drone's height over its take-off point."""

    time_s: float | None = None
    lon_lat: tuple[float, float] | None = None
    height_m: float | None = None

    @classmethod
    def of(cls, exif: Image.Exif, xmp: bytes) -> "Capture":
        """Tags that are missing or damaged are unknown."""
        time_s = lon_lat = height = None
        with suppress(ValueError, TypeError, LookupError, ZeroDivisionError, OSError, struct.error):
            height = _HEIGHT.search(xmp)
            time_s = time_in(
                str(exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal))
            )
            gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
            lon, lat = (
                (-1 if gps[tag - 1][:1] in ("S", "W") else 1)
                * sum(float(part) / 60**i for i, part in enumerate(gps[tag]))
                for tag in (ExifTags.GPS.GPSLongitude, ExifTags.GPS.GPSLatitude)
            )
            # A camera with no fix writes zeros.
            lon_lat = (lon, lat) if abs(lon) <= 180 and abs(lat) <= 90 and (lon or lat) else None
        return cls(time_s, lon_lat, float(height[1]) if height else None)
