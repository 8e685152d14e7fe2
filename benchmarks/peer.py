"""Ultralytics and SAHI, tuned. Runs in an environment of its own: see peer-requirements.txt.

peer.py train DATA OUT MINUTES      YOLO11n from scratch; scores DATA/test in OUT/scores.json
peer.py export OUT                  that model as OpenVINO int8
peer.py survey OUT MOSAIC TABLE     that export over a mosaic, through SAHI
"""

import csv
import json
import os
import shutil
import sys
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "1", "OPENVINO_TELEMETRY_OPTOUT": "1", "YOLO_AUTOINSTALL": "false"}
os.environ.setdefault("OMP_NUM_THREADS", str(os.cpu_count()))

import numpy
import torch
import yaml
from ultralytics import YOLO, settings

settings.update(sync=False)
SIZE_PX = 384


def write_table(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        header = ["image", "label", "confidence", "xmin", "ymin", "xmax", "ymax"]
        csv.writer(file).writerows([header, *rows])


def train(data, out, minutes):
    data, out = Path(data).resolve(), Path(out).resolve()
    # It writes caches beside the labels, so it gets a copy.
    data = shutil.copytree(data, out / "data", copy_function=shutil.copyfile, dirs_exist_ok=True)
    names = yaml.safe_load((data / "data.yaml").read_text())["names"]
    # In a timed run it validates after every epoch, so it gets four images to spend that time on.
    few = sorted((data / "train/images").iterdir())[:4]
    (out / "val.txt").write_text("\n".join(map(str, few)))
    splits = {"train": str(data / "train/images"), "val": str(out / "val.txt")}
    (out / "data.yaml").write_text(yaml.safe_dump({**splits, "names": names}))
    model = YOLO("yolo11n.yaml")
    model.add_callback(
        "on_train_start", lambda _: torch.set_num_threads(int(os.environ["OMP_NUM_THREADS"]))
    )
    model.train(
        data=out / "data.yaml", time=float(minutes) / 60, imgsz=SIZE_PX, batch=8, nbs=8,
        cache="ram", device="cpu", pretrained=False, plots=False, val=False, patience=0,
        project=out, name="run", exist_ok=True,
    )  # fmt: skip
    # Its validator ranks every class of a box down to 0.001, as `cropwalk evaluate` does.
    splits["val"] = str(data / "test/images")
    (out / "test.yaml").write_text(yaml.safe_dump({**splits, "names": names}))
    scores = YOLO(out / "run/weights/last.pt").val(
        data=out / "test.yaml", imgsz=SIZE_PX, plots=False, project=out, name="test", exist_ok=True
    )
    (out / "scores.json").write_text(
        json.dumps({"map50": scores.box.map50, "by_class": [*scores.box.ap50]})
    )


def export(out):
    model = YOLO(Path(out) / "run/weights/last.pt")
    model.export(format="openvino", int8=True, imgsz=SIZE_PX, data=Path(out) / "data.yaml")


def survey(out, mosaic, table):
    import rasterio
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained(
        "ultralytics",
        model_path=str(next(Path(out).glob("run/weights/*openvino_model"))),
        confidence_threshold=0.25,
        image_size=SIZE_PX,
        device="cpu",
    )
    with rasterio.open(mosaic, num_threads="all_cpus") as raster:
        pixels = numpy.empty((raster.height, raster.width, 3), "uint8")
        raster.read(out=pixels.transpose(2, 0, 1))
    result = get_sliced_prediction(
        pixels, model, slice_height=640, slice_width=640, overlap_height_ratio=0.2,
        overlap_width_ratio=0.2, perform_standard_pred=False, postprocess_type="NMS", verbose=0,
    )  # fmt: skip
    found = result.object_prediction_list
    write_table(table, [[mosaic, p.category.name, p.score.value, *p.bbox.to_xyxy()] for p in found])


if __name__ == "__main__":
    {"train": train, "export": export, "survey": survey}[sys.argv[1]](*sys.argv[2:])
