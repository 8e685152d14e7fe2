"""Coordinate systems: the one that a user names, and a local one to measure in."""

import re
from functools import lru_cache

import numpy as np
from pyproj import CRS
from pyproj.exceptions import CRSError

from cropwalk.core.errors import CropwalkError
from cropwalk.core.progress import Log
from cropwalk.core.types import Array
from cropwalk.imagery.place import WGS84, reproject

BESIDE_DEGREES = 0.5
FAR_DEGREES = 6
"""Grids are used a little beyond their zones. This far beyond, it is the wrong grid."""


@lru_cache(maxsize=8)
def named_crs(text: str) -> str:
    """What `--crs` names, in a form that PROJ and GDAL read alike."""
    mend = "Give its code, such as EPSG:32650, or EPSG:4547 for CGCS2000 Gauss-Krüger at 114 E."
    text = str(text).strip()
    try:
        crs = CRS.from_user_input(text)
    except CRSError as error:
        raise CropwalkError(f"--crs {text} is not a known coordinate system. {mend}") from error
    # PROJ takes a bare word for any name that resembles it.
    if not re.search(r"[:=\[]|^\d+$", text) and crs.name.lower() != text.lower():
        raise CropwalkError(f"--crs {text} is not the full name of a coordinate system. {mend}")
    crs = crs.to_2d()
    if not (crs.is_projected or crs.is_geographic):
        raise CropwalkError(f"--crs {text} ({crs.name}) is not for maps. {mend}")
    code = crs.to_authority(min_confidence=100)
    return ":".join(code) if code else crs.to_wkt()


def check_crs(crs: str, lon_lat: Array, log: Log) -> None:
    """Refuse a `--crs` that can't hold these (N, 2) places, and note one that fits them badly."""
    system, lon_lat = CRS(crs), lon_lat[~np.isnan(lon_lat[:, 0])]
    if not len(lon_lat):
        raise CropwalkError("No image has a place on Earth, so --crs has no use. Leave it out.")
    lon, lat = lon_lat.T
    west, south, east, north = (
        system.area_of_use.bounds if system.area_of_use else (-180, -90, 180, 90)
    )
    half = (east - west + 360 * (east < west)) / 2
    aside = np.abs((lon - west - half + 180) % 360 - 180) - half
    beyond = np.maximum.reduce([aside, south - lat, lat - north])
    worst = beyond.argmax()
    misfit = (
        f"--crs ({system.name}) is meant for longitudes {west:g} to {east:g} and latitudes "
        f"{south:g} to {north:g}, but the imagery lies at {lon[worst]:.2f}, {lat[worst]:.2f}"
    )
    if beyond.min() > FAR_DEGREES or np.isnan(reproject(lon_lat, WGS84, crs)).any():
        raise CropwalkError(f"{misfit}. Give the code of that zone.")
    if beyond[worst] > BESIDE_DEGREES:
        log.note(f"{misfit}. Check that it is the zone you mean")
    if system.ellipsoid and abs(system.ellipsoid.semi_major_metre - 6_378_137) > 0.5:
        log.note(
            f"--crs ({system.name}) has an older datum than GPS. Unless the imagery is in it too, "
            "the coordinates may be off by metres or tens of metres: check a known point"
        )


def local_crs(xy: Array, crs: str) -> str | None:
    """An equal-area CRS in metres round these (N, 2) points; None if they are not on Earth.

    A site's own grid, which has no tie to the Earth, stays as it is.
    """
    if CRS(crs).is_engineering:
        return crs
    lon, lat = reproject(xy[[len(xy) // 2]], crs, WGS84)[0]
    if not (abs(lat) <= 90 and abs(lon) <= 360):
        return None
    return f"+proj=laea +lon_0={lon:.6f} +lat_0={lat:.6f} +datum=WGS84 +units=m +type=crs"


def unit_m(crs: str) -> float:
    """The length of one unit of a CRS that is not geographic."""
    return float(CRS(crs).axis_info[0].unit_conversion_factor)
