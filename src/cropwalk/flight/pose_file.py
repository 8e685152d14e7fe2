"""Pose files: OpenDroneMap's `geo.txt`, or a table with named columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from pyproj import CRS
from pyproj.exceptions import CRSError

from cropwalk.core.errors import CropwalkError, FileError
from cropwalk.core.progress import Log
from cropwalk.core.types import Array
from cropwalk.flight.camera import Frame, about, from_aircraft, from_gimbal, from_opk
from cropwalk.flight.poses import Pose
from cropwalk.imagery.place import WGS84, ground_m, reproject
from cropwalk.imagery.scene import Scene
from cropwalk.labels import spreadsheet
from cropwalk.labels.sheet import column_key, read_text
from cropwalk.labels.spreadsheet import IMAGE_COLUMNS, Spreadsheet, is_blank, number

MOUNTINGS = {"nose": 0, "right": 90, "tail": 180, "left": 270, "gimbal": None}
MOST_APART_M = 200
"""A row that is further than this from its photo's own GPS position belongs to another photo."""
_NAMES = {
    "image": (
        *IMAGE_COLUMNS,
        "name",
        "label",
        "photoname",
        "照片",
        "照片名",
        "影像",
        "文件名",
        "名称",
    ),
    "lon": ("lon", "longitude", "long", "lng", "gpslongitude", "经度"),
    "lat": ("lat", "latitude", "gpslatitude", "纬度"),
    "x": ("easting", "east", "x", "东坐标"),
    "y": ("northing", "north", "y", "北坐标"),
    "z": ("altitude", "alt", "z", "elevation", "gpsaltitude", "height", "高程", "海拔", "高度"),
    "yaw": ("yaw", "heading", "航向", "航向角", "偏航角"),
    "pitch": ("pitch", "俯仰", "俯仰角"),
    "roll": ("roll", "横滚", "横滚角", "翻滚角", "滚转角"),
    "omega": ("omega",),
    "phi": ("phi",),
    "kappa": ("kappa",),
    "error": ("accuracy", "horzaccuracy", "horizontalaccuracy", "accuracyhorizontal"),
}
_GEO_TXT = ["image", "x", "y", "z", "yaw", "pitch", "roll", "accuracy"]
_UNIT = re.compile(r"(?<=.)(degrees?|deg|meters?|metres?|m|度|米)$")


def read_poses(
    path: Path,
    names: Collection[str],
    scenes: Sequence[Scene],
    crs: str | None,
    mounting: str | None,
    log: Log,
) -> dict[str, Pose]:
    """By photo. `names` are all the inputs', readable or not. Every row must be one of them."""
    if mounting and mounting not in MOUNTINGS:
        raise CropwalkError(f"--mounting must be one of {', '.join(MOUNTINGS)}, not {mounting}.")
    sheet, own_crs = _table(path)
    columns = _columns(sheet.header)
    lines = _lines_by_photo(sheet, columns["image"], names)
    values = {role: _numbers(sheet, columns.get(role)) for role in _NAMES if role != "image"}
    is_degrees = "lon" in columns and "lat" in columns
    xy = np.column_stack([values[role] for role in (("lon", "lat") if is_degrees else "xy")])
    system = _system(path, None if is_degrees else own_crs or crs, is_degrees)
    lon_lat = _on_earth(sheet, xy, system)
    if mounting is None and (values["pitch"] < -45).mean() > 0.5:
        mounting = "gimbal"
        log.note(f"The angles in {path.name} are taken as a gimbal's, where pitch -90 is down")
    top = MOUNTINGS[mounting or "nose"]
    grid_north = reproject(xy + np.array([0, 1e-4]), system.to_wkt(), WGS84)
    unit_m = 1 if system.is_geographic else system.axis_info[-1].unit_conversion_factor

    def pose(i: int) -> Pose:
        row = {role: float(column[i]) for role, column in values.items()}
        ypr, opk = ([row[r] for r in of.split()] for of in ("yaw pitch roll", "omega phi kappa"))
        rotation = None
        if np.isfinite(opk).all():
            east, north = Frame(*lon_lat[i]).metres(grid_north[i : i + 1])[0]
            rotation = about("z", -np.degrees(np.arctan2(east, north))) @ from_opk(*opk)
        elif np.isfinite(ypr[0]) and values["yaw"].any():  # Zeros throughout mean "unknown".
            yaw, roll = ypr[0], float(np.nan_to_num(ypr[2]))
            pitch = float(np.nan_to_num(ypr[1], nan=-90 if top is None else 0))
            is_gimbal = top is None
            rotation = (
                from_gimbal(yaw, pitch, roll)
                if is_gimbal
                else from_aircraft(yaw, pitch, roll, top or 0)
            )
        altitude_m = row["z"] * unit_m if np.isfinite(row["z"]) else None
        error_m = row["error"] if row["error"] > 0 else None
        return Pose((lon_lat[i, 0], lon_lat[i, 1]), altitude_m, rotation, error_m)

    poses = {name: pose(i) for i, name in enumerate(lines)}
    for scene in scenes:
        if scene.name in poses and scene.capture.lon_lat:
            (apart_m,) = ground_m(scene.lon_lat[None], np.array([poses[scene.name].lon_lat]))
            if apart_m > MOST_APART_M:
                cause = f"it is {apart_m:,.0f} m from where the GPS of {scene.name} puts it"
                raise sheet.error(lines[scene.name], cause)
    missing = [scene.name for scene in scenes if scene.name not in poses and not scene.place]
    log.note(f"Not in {path.name}, so left to their own metadata", missing)
    return poses


def _columns(header: Collection[str]) -> dict[str, int]:
    keys = [_UNIT.sub("", column_key(name)) for name in header]
    found = {role: [keys.index(n) for n in names if n in keys] for role, names in _NAMES.items()}
    return {role: indices[0] for role, indices in found.items() if indices}


def _is_header(cells: Collection[str]) -> bool:
    roles = _columns(cells).keys()
    return roles >= {"image", "lon", "lat"} or roles >= {"image", "x", "y"}


def _table(path: Path) -> tuple[Spreadsheet, str | None]:
    """The rows, and the CRS if the file names it."""
    sheet, crs = spreadsheet.read(path, _is_header), None
    if sheet is None and path.suffix.lower() != ".xlsx":
        cells = re.compile(r"\"[^\"]*\"|'[^']*'|\S+").findall
        lines = enumerate(read_text(path).splitlines(), 1)
        rows = {n: [cell.strip("\"'") for cell in cells(text)] for n, text in lines if text.strip()}
        first = next((n for n, row in rows.items() if _is_header(row)), None)
        rows = {n: row for n, row in rows.items() if n == first or row[0][:1] != "#"}
        top = first or min(rows, default=0)
        if first or re.match(r"(?i)epsg:|\+proj|wgs84", "".join(rows.get(top, ""))):
            header, crs = (rows[top], None) if first else (_GEO_TXT, " ".join(rows[top]))
            padded = {n: row + [""] * len(header) for n, row in rows.items() if n > top}
            sheet = Spreadsheet(path, header, padded, " ")
    if sheet is None or not sheet.rows:
        raise FileError(
            path,
            "has no poses. Its first line must be a CRS, as in OpenDroneMap's geo.txt, or name "
            "the columns: image, lon, lat, altitude, yaw, pitch, roll.",
        )
    return sheet, crs


def _lines_by_photo(sheet: Spreadsheet, column: int, names: Collection[str]) -> Mapping[str, int]:
    """A row may leave out a photo's folders or its suffix, if that leaves only one photo."""
    photos = defaultdict(list)
    for name in names:
        parts = PurePosixPath(name.casefold()).parts
        for ending in ("/".join(parts[i:]) for i in range(len(parts))):
            for key in {ending, ending.rpartition(".")[0]}:
                photos[key].append(name)
    lines: dict[str, int] = {}
    for line, row in sheet.rows.items():
        parts = tuple(re.split(r"[/\\]", row[column].casefold()))
        endings = ("/".join(parts[i:]) for i in range(len(parts)))
        found = next((photos[ending] for ending in endings if ending in photos), [])
        if len(found) != 1:
            which = f"could be {found[0]} or {found[1]}" if found else "is not among the photos"
            raise sheet.error(line, f"{row[column] or 'a row with no name'} {which}")
        if lines.setdefault(found[0], line) != line:
            raise sheet.error(line, f"{found[0]} is on line {lines[found[0]]} too")
    return lines


def _numbers(sheet: Spreadsheet, column: int | None) -> Array:
    """NaN for a blank cell, and for a column that isn't there."""
    values = []
    for line, row in sheet.rows.items():
        cell = "" if column is None else row[column]
        if (value := np.nan if is_blank(cell) else number(cell)) is None:
            raise sheet.error(line, f"{cell} is not a number")
        values.append(value)
    return np.array(values)


def _system(path: Path, name: str | None, is_degrees: bool) -> CRS:
    if not (name or is_degrees):
        raise FileError(path, "has x and y but no CRS. Give it with --poses-crs, as EPSG:32651.")
    if utm := re.fullmatch(r"WGS84 UTM (\d+) ?([NS])", (name or "").upper()):
        name = f"EPSG:{(32600 if utm[2] == 'N' else 32700) + int(utm[1])}"
    try:
        return CRS(name or WGS84)
    except CRSError as error:
        raise FileError(path, f"has the unknown CRS {name}. Name one as EPSG:32651.") from error


def _on_earth(sheet: Spreadsheet, xy: Array, system: CRS) -> Array:
    """Longitudes and latitudes. A place that is far outside the CRS's area is refused."""
    lon_lat = reproject(xy, system.to_wkt(), WGS84)
    west, south, east, north = (
        system.area_of_use.bounds if system.area_of_use else (0, -90, 360, 90)
    )
    lon, lat = lon_lat.T
    is_inside = ((lon - west + 3) % 360 <= ((east - west) % 360 or 360) + 6) & (np.abs(lon) <= 180)
    is_inside &= (max(south - 3, -90) <= lat) & (lat <= min(north + 3, 90)) & xy.any(axis=1)
    if not is_inside.all():
        row = int(is_inside.argmin())
        cause = f"{xy[row, 0]:.10g}, {xy[row, 1]:.10g} is no place in {system.name} (east is first)"
        raise sheet.error(list(sheet.rows)[row], cause)
    return lon_lat
