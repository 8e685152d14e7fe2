"""Screening on a sparse forest, and the default detector on a flight of 42-megapixel photos.

Both are pieced together from test images. It needs the models of papers.py and detect.py.
"""

import csv
import os
import shutil
import time

import cv2
import numpy as np
import rasterio
import yaml
from common import CROPWALK, parser, show, timed
from PIL import Image

import cropwalk
from cropwalk.core.types import Boxes
from cropwalk.ops.metrics import IOUS, match

PHOTO_PX, PIECE_PX, WINDOW_PX = 640, 96, 384
"""A window is yolov5-ca's core, at the scale of a half that it takes for larch."""
arguments = parser(__doc__)
arguments.add_argument("what", choices=["screen", "flight"])
arguments.add_argument("--windows", type=int, default=32, help="along a side of the sparse forest")
arguments.add_argument("--among", choices=["larch", "dead-trees"], default="larch")
arguments.add_argument("--classes", default="light-damage,high-damage", help="the sick ones")
arguments.add_argument("--photos", type=int, nargs="*", default=[20, 700])
options = arguments.parse_args()
SICK = options.classes
test, rng = options.data / "larch/test", np.random.default_rng(0)
paths = sorted((test / "images").iterdir())
photos = [np.asarray(Image.open(path).convert("RGB")) for path in paths]


def sick_boxes(path):
    names = yaml.safe_load((test.parent / "data.yaml").read_text())["names"]
    rows = np.loadtxt(test / "labels" / f"{path.stem}.txt", ndmin=2)
    rows = rows[np.isin(rows[:, 0], [names.index(name) for name in SICK.split(",")])]
    return np.hstack([rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2]) * PHOTO_PX


def pieces_between(boxes):
    """Of the larch images, wherever no sick tree's box is."""
    for photo, own in zip(photos, boxes, strict=True):
        for y, x in np.ndindex(18, 18):
            at = np.array([x, y]) * 32
            if not ((own[:, :2] < at + PIECE_PX) & (own[:, 2:] > at)).all(axis=1).any():
                yield photo[at[1] : at[1] + PIECE_PX, at[0] : at[0] + PIECE_PX]


def pieces_of_green_forest():
    """Of dead-trees' test images, wherever no box is."""
    for path in sorted((options.data / "dead-trees/test/images").iterdir()):
        photo = np.asarray(Image.open(path).convert("RGB"))
        rows = np.loadtxt(path.parents[1] / f"labels/{path.stem}.txt", ndmin=2).reshape(-1, 5)
        middle, half = rows[:, 1:3] * photo.shape[1::-1], rows[:, 3:] * photo.shape[1::-1] / 2
        for y, x in np.ndindex(*(side // 64 - 2 for side in photo.shape[:2])):
            at = np.array([x, y]) * 64
            if not (np.abs(middle - at - 96) < half + 96).all(axis=1).any():
                yield photo[at[1] : at[1] + 192, at[0] : at[0] + 192]


def sparse_forest(path):
    """Whole larch images in just under a tenth of the windows, among pieces with no sick tree."""
    boxes = [*map(sick_boxes, paths)]
    pieces = [*(pieces_between(boxes) if options.among == "larch" else pieces_of_green_forest())]
    count = options.windows * WINDOW_PX // len(pieces[0])
    picks = rng.integers(len(pieces), size=(count, count))
    pixels = np.vstack([np.hstack([pieces[k] for k in row]) for row in picks])
    blocks, truth, sick = options.windows // 2, [], np.flatnonzero([*map(len, boxes)])
    for number, block in enumerate(rng.permutation(blocks**2)[: blocks**2 // 10]):
        y, x = np.array(divmod(block, blocks)) * 2 * WINDOW_PX + 64
        source = sick[number * len(sick) // (blocks**2 // 10)]
        pixels[y : y + PHOTO_PX, x : x + PHOTO_PX] = photos[source]
        truth.append(boxes[source] + [x, y, x, y])
    with rasterio.open(
        path, "w", "GTiff", *pixels.shape[:2], 3, "EPSG:3006",
        rasterio.Affine(0.05, 0, 400_000, 0, -0.05, 6_400_000), "uint8", tiled=True,
        blockxsize=512, blockysize=512, compress="deflate", zlevel=1, num_threads="all_cpus",
    ) as raster:  # fmt: skip
        raster.write(pixels.transpose(2, 0, 1))
    show(pieces=len(pieces), sick_windows=4 * len(truth) / options.windows**2)
    return Boxes.of(truth := np.vstack(truth), np.zeros(len(truth)))


def found_in(folder, truth):
    """The true sick trees that a run's sick boxes match."""
    with (folder / "boxes.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["label"] in SICK.split(",")]
    corners = [[float(row[key]) for key in ("xmin", "ymin", "xmax", "ymax")] for row in rows]
    return {*match(Boxes.of(corners, np.zeros(len(rows))), truth, IOUS[:1])[:, 0].tolist()} - {-1}


class Stopwatch(cropwalk.Progress):
    def __init__(self):
        self.starts = {}

    def stage(self, name):
        self.starts[name] = time.perf_counter()

    def seconds(self, name):
        start = self.starts[name]
        return round(min(each for each in self.starts.values() if each > start) - start, 2)


def screen():
    truth, found = sparse_forest(mosaic := options.work / "sparse-forest.tif"), {}
    for how in ("off", "on"):
        out, model = options.work / f"screen-{how}", options.work / "larch-yolov5-ca"
        settings = {"classes": SICK, "screen": how, "overwrite": True, "progress": Stopwatch()}
        start = time.perf_counter()
        notes = cropwalk.wilt(mosaic, out, model=model, **settings).notes
        seconds, search_s = time.perf_counter() - start, settings["progress"].seconds("Surveying")
        found[how] = found_in(out, truth)
        show(screen=how, job_s=round(seconds, 2), search_s=search_s, found=len(found[how]))
    show(
        note=[note for note in notes if "screen" in note],
        kept=len(found["on"] & found["off"]) / len(found["off"]),
    )


def flight():
    """Ten different photos, each linked to many times, and one that is cut short."""
    folder = options.work / "flight"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number in range(10):
        rows = [np.hstack([photos[k] for k in row]) for row in rng.integers(60, size=(9, 13))]
        bgr = np.vstack(rows)[:5304, :7952, ::-1]
        cv2.imwrite(folder / f"{number}.jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 92])
    for count in options.photos:
        (some := folder / str(count)).mkdir()
        for number in range(count):
            os.link(folder / f"{number % 10}.jpg", some / f"{number:04}.jpg")
        (some / "0003-cut.jpg").write_bytes((folder / "0.jpg").read_bytes()[:3_000_000])
        out, model = options.work / "flight-out", options.work / "larch-5"
        # These stands are wholly sick. A high confidence lists few trees, as a real flight has.
        settings = "--min-confidence", 0.65, "--overwrite"
        seconds, memory = timed(*CROPWALK, "predict", model, some, "-o", out, *settings, code=1)
        with (out / "results.csv").open(encoding="utf-8-sig") as file:
            names = [line.partition(",")[0] for line in file][1:]
        is_named = "0003-cut.jpg" in (out / "report.html").read_text("utf-8")
        show(
            photos=len({*names}),
            boxes=len(names),
            seconds=seconds,
            memory_mb=memory,
            named=is_named,
        )


{"screen": screen, "flight": flight}[options.what]()
