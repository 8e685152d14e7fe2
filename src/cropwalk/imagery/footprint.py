"""The ground that an image shows, and whose it is where several show the same."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
import rasterio
import shapely

from cropwalk.core.types import Array, Rect
from cropwalk.imagery.place import reproject
from cropwalk.imagery.raster import named_errors
from cropwalk.imagery.scene import Scene
from cropwalk.ops.windows import grid, round_up

OUTLINE_PIXELS = 2048**2
PIECE_PIXELS = 4 * 2**20


class Placing(Protocol):
    """From (N, 2) pixels of an image to a map, and back. A raster's `Place` is one."""

    @property
    def crs(self) -> str: ...

    def to_map(self, xy_px: Array) -> Array: ...

    def to_pixels(self, xy: Array) -> Array: ...


def bent(shapes: Array, move: Callable[[Array], Array], pieces: int = 8) -> Array:
    """Polygons under a map that may curve their sides. One that it can't move becomes empty."""
    bounds = np.nan_to_num(shapely.bounds(shapes))
    longest = (bounds[:, 2:] - bounds[:, :2]).max(axis=1, initial=1e-9) / pieces
    shapes = shapely.segmentize(shapes, longest)
    xy, owner = shapely.get_coordinates(shapes, return_index=True)
    xy = move(xy)
    moved = shapely.set_coordinates(shapes, np.nan_to_num(xy))
    moved[owner[np.isnan(xy).any(axis=1)]] = shapely.Polygon()
    return mended(moved)


def mended(shapes: Array) -> Array:
    """Valid polygons, without the lines and points that cutting them may leave."""
    shapes = shapes.copy()
    odd = ~shapely.is_valid(shapes)
    shapes[odd] = shapely.make_valid(shapes[odd], method="structure", keep_collapsed=False)
    odd = ~np.isin(shapely.get_type_id(shapes), (3, 6))
    shapes[odd] = shapely.buffer(shapes[odd], 0)
    return shapes


def reprojected(shapes: Array, source: str, target: str, pieces: int = 8) -> Array:
    if source == target:
        return shapes
    return bent(shapes, lambda xy: reproject(xy, source, target), pieces)


def imaged_share(scene: Scene, bands: Sequence[str]) -> tuple[Array, int] | None:
    """The share of pixels with data, from 0 to 255, in squares of the given side; None if all have.

    It is 255 only where every pixel has. The file is read only if its header allows for gaps.
    """
    if not scene.streams:
        return None
    with named_errors(scene.path), rasterio.open(scene.path.resolve()) as data:
        is_plain = data.mask_flag_enums[0] == [rasterio.enums.MaskFlags.all_valid]
        if is_plain and "float" not in scene.pixel_type and data.count == len(scene.bands):
            return None
    step = int(np.ceil(np.sqrt(scene.rect.area / OUTLINE_PIXELS)))
    share = np.full([-(-side // step) for side in scene.rect[:1:-1]], 255, np.uint8)
    with scene.open(bands, 1) as level:
        is_striped = level.block[0] >= scene.rect.width
        rows = round_up(max(PIECE_PIXELS // scene.rect.width, 1) if is_striped else 1024, step)
        columns = round_up(scene.rect.width if is_striped else PIECE_PIXELS // rows, step)
        for rect in (each for row in grid(scene.rect, columns, rows, step) for each in row):
            if (valid := level.read(rect)[1]) is not None and not valid.all():
                cells = Rect(rect.x0 // step, rect.y0 // step, *(-(-e // step) for e in rect[2:]))
                more = cells.height * step - rect.height, cells.width * step - rect.width
                whole = np.pad(valid.view(np.uint8), [(0, n) for n in more], "edge")
                sums = cv2.integral(whole)[::step, ::step]
                counts = np.diff(np.diff(sums, axis=0), axis=1)
                share[cells.y0 : cells.y1, cells.x0 : cells.x1] = counts * 255 // step**2
    return None if share.min() == 255 else (share, step)


@dataclass(frozen=True)
class Footprint:
    """An image with a place. `outline_px` holds its pixels that have data."""

    scene: Scene
    placing: Placing
    outline_px: shapely.Geometry

    @classmethod
    def of(cls, scene: Scene, placing: Placing, bands: Sequence[str]) -> "Footprint":
        from rasterio import features

        frame = shapely.box(*scene.rect)
        if (found := imaged_share(scene, bands)) is None:
            return cls(scene, placing, frame)
        seen = (found[0] >= 127).view(np.uint8)
        traced = features.shapes(seen, seen, transform=rasterio.Affine.scale(found[1]))
        parts = np.array([shapely.geometry.shape(part) for part, _ in traced], object)
        outline = shapely.MultiPolygon(shapely.get_parts(mended(parts)).tolist())
        return cls(scene, placing, shapely.intersection(outline, frame))

    def to_ground(self, xy_px: Array, crs: str) -> Array:
        return reproject(self.placing.to_map(xy_px), self.placing.crs, crs)

    def to_pixels(self, xy: Array, crs: str) -> Array:
        return self.placing.to_pixels(reproject(xy, crs, self.placing.crs))

    def on_ground(self, crs: str, shape_px: shapely.Geometry | None = None) -> shapely.Geometry:
        """The outline, or another shape of the image."""
        shapes = np.array([self.outline_px if shape_px is None else shape_px])
        moved: shapely.Geometry = bent(shapes, lambda xy: self.to_ground(xy, crs))[0]
        return moved


def ceded(outlines: Array, centres: Array) -> Array:
    """For each image, the ground that is another's: ground is the nearest image's that shows it.

    Of two with one centre, the first is the nearer.
    """
    tree, lost = shapely.STRtree(outlines), np.full(len(outlines), shapely.Polygon())
    for i, (outline, centre) in enumerate(zip(outlines, centres, strict=True)):
        others = tree.query(outline, "intersects")
        is_twin = np.hypot(*(centres[others] - centre).T) < 1e-6
        twins, others = others[is_twin & (others < i)], others[~is_twin]
        away = centres[others] - centre
        reach = shapely.length(shapely.envelope(outline)) + np.hypot(*away.T)
        ahead = away * (reach / np.hypot(*away.T))[:, None]
        side, middle = ahead[:, ::-1] * (1, -1), centre + away / 2
        corners = [middle + side, middle + side + ahead, middle - side + ahead, middle - side]
        nearer = shapely.intersection(outlines[others], shapely.polygons(np.stack(corners, 1)))
        lost[i] = shapely.union_all([*mended(nearer), *outlines[twins], lost[i]])
    return lost
