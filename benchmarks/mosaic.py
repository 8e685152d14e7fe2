"""Piece a mosaic together from the larch photos, or read one and do nothing else.

mosaic.py make DATA FILE SIDE LAYOUT     SIDE x SIDE photos; LAYOUT is a key of LAYOUTS
mosaic.py read FILE                      prints the seconds that reading alone takes
"""

import sys
import time
from pathlib import Path

import numpy as np
import rasterio
from PIL import Image
from rasterio.windows import Window

PHOTO_PX = 640
TILES = {"tiled": True, "blockxsize": 512, "blockysize": 512}
LAYOUTS = {
    "tiled": {**TILES, "compress": "deflate"},
    "striped": {"compress": "deflate"},
    "jpeg": {**TILES, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90},
    "rgba": {**TILES, "compress": "deflate", "predictor": 2, "count": 4, "alpha": "yes"},
    "five": {**TILES, "compress": "deflate", "zlevel": 1, "count": 5, "dtype": "uint16"},
}


def make(data, file, side, layout):
    side, profile = int(side), {"count": 3, "dtype": "uint8", **LAYOUTS[layout]}
    mode = "RGBA" if layout == "rgba" else "RGB"
    paths = sorted(Path(data).glob("larch/*/images/*"))
    photos = [np.asarray(Image.open(path).convert(mode)).transpose(2, 0, 1) for path in paths]
    if layout == "five":  # Two more bands, mixed from the others.
        photos = [np.uint16(200) * np.vstack([p, p[:2] // 2 + p[1:] // 2]) for p in photos]
    part = Path(file).with_suffix(".part")
    with rasterio.open(
        part, "w", "GTiff", side * PHOTO_PX, side * PHOTO_PX, crs="EPSG:3006",
        transform=rasterio.Affine(0.05, 0, 400_000, 0, -0.05, 6_400_000), bigtiff="if_safer",
        num_threads="all_cpus", **profile,
    ) as raster:  # fmt: skip
        for top in range(0, side, 4):  # Four photos are five whole tiles.
            rows = range(top, min(top + 4, side))
            strip = np.block(
                [[photos[(r * side + c) % len(photos)] for c in range(side)] for r in rows]
            )
            raster.write(strip, window=Window(0, top * PHOTO_PX, strip.shape[2], strip.shape[1]))
    part.rename(file)


def read(file):
    start = time.perf_counter()
    with rasterio.Env(GDAL_CACHEMAX=2**26), rasterio.open(file, num_threads="all_cpus") as raster:
        for top in range(0, raster.height, 512):
            raster.read(window=Window(0, top, raster.width, min(512, raster.height - top)))
    print(time.perf_counter() - start)


if __name__ == "__main__":
    {"make": make, "read": read}[sys.argv[1]](*sys.argv[2:])
