"""GIS layers, such as `results.gpkg`: a polygon for each object, in the raster's own CRS."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from cropwalk.core.types import Array
from cropwalk.imagery.place import reproject
from cropwalk.survey.found import Found

_RING = [0, 1, 0, 3, 2, 3, 2, 1, 0, 1]
"""From xmin, ymin, xmax, ymax to a closed ring that is anticlockwise on a north-up map."""
_WKB_HEADER = np.frombuffer(b"\x01" + np.array([3, 1, 5], "<u4").tobytes(), np.uint8)
"""Well-known binary: little-endian, a polygon, one ring, five points."""


def _polygons(rings: Array) -> Array:
    rows = np.hstack([np.tile(_WKB_HEADER, (len(rings), 1)), rings.astype("<f8").view(np.uint8)])
    return np.array(rows.view(f"V{rows.shape[1]}").ravel().tolist(), object)


def write_layer(
    path: Path,
    wkb: Array,
    columns: Mapping[str, Array],
    crs: str,
    layer: str = "results",
    shape: str = "Polygon",
) -> None:
    """Add a layer, in the format of the path's suffix."""
    options = {"VERSION": "1.2"} if path.suffix == ".gpkg" else {}  # Older QGIS warns about newer.
    try:
        pyogrio.raw.write(
            path.resolve(),
            wkb,
            list(columns.values()),
            list(columns),
            layer=layer,
            geometry_type=shape,
            crs=crs,
            encoding="UTF-8",
            dataset_options=options,
        )
    except (DataSourceError, DataLayerError) as error:
        raise OSError(f"{path.name} could not be written ({error})") from error


def write_boxes(path: Path, surveyed: Sequence[Found], classes: Sequence[str]) -> None:
    """One layer, in the first raster's CRS; nothing if no image has a place.

    Rasters in other CRSs are reprojected to it. One that can't be gets a layer of its own.
    """
    layers: dict[str, list[list[Array]]] = {}
    for found in surveyed:
        if (place := found.scene.place) is None:
            continue
        objects, first = found.objects, ~found.boxes.alternative
        corners = place.to_map(objects.xyxy_px[:, _RING].reshape(-1, 2))
        for crs in [*layers, place.crs]:
            if not np.isnan(rings := reproject(corners, place.crs, crs)).any():
                break
        layers.setdefault(crs, []).append([
            _polygons(rings.reshape(-1, 10)),
            np.full(len(objects), found.scene.name, object),
            np.array(classes, object)[objects.label],
            objects.confidence,
            *found.lon_lat[first].T,
            *found.size_m[first].T,
        ])  # fmt: skip
    for number, (crs, parts) in enumerate(layers.items(), 1):
        polygons, *columns = map(np.concatenate, zip(*parts, strict=True))
        names = "image", "label", "confidence", "lon", "lat", "width_m", "height_m"
        layer = "results" if number == 1 else f"results_{number}"
        write_layer(path, polygons, dict(zip(names, columns, strict=True)), crs, layer)
