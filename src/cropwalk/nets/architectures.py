"""The table that names the detectors and segmenters. Reading it needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass

from cropwalk.core.card import TaskName
from cropwalk.core.errors import CropwalkError
from cropwalk.nets.classifiers import NETWORKS
from cropwalk.nets.weights import BACKBONE

VGG16 = "vgg16.tv_in1k"


@dataclass(frozen=True)
class Architecture:
    """`maker` is its module in `nets` and a name there; `lesson` is one of `training.lessons`.

    `parts` can be switched off. A detector sees its typical box at `typical_px`.
    """

    task: TaskName
    maker: str
    lesson: str
    backbone: str = ""
    parts: tuple[str, ...] = ()
    anchors: int = 0
    typical_px: int = 39
    width: float = 1


DEFAULTS = {"detect": "mobile-detector", "segment": "mobile-segmenter"}
ARCHITECTURES = {
    "mobile-detector": Architecture("detect", "detector.Detector", "cells", BACKBONE),
    "yolov5-ca": Architecture("detect", "yolo.yolov5_ca", "yolo", "", ("attention",), 9, 30),
    "yolov4": Architecture("detect", "yolo.yolov4", "yolo", "cspdarknet53.ra_in1k", (), 9, 30),
    "yolov3": Architecture("detect", "yolo.yolov3", "yolo", "darknet53.c2ns_in1k", (), 9, 30),
    "ssd": Architecture("detect", "vgg_detectors.ssd", "listed", VGG16),
    "faster-rcnn-swish": Architecture(
        "detect", "vgg_detectors.faster_rcnn_swish", "listed", VGG16,
        ("swish", "anchors", "soft-nms"), 9,
    ),
    "mobile-segmenter": Architecture("segment", "segmenter.Segmenter", "softmax", BACKBONE),
    "separable-seg": Architecture(
        "segment", "paper_segmenters.SeparableSeg", "sigmoid", "mobilenetv2_100.ra_in1k"
    ),
    "unet": Architecture("segment", "paper_segmenters.unet", "baseline"),
    "segnet": Architecture("segment", "paper_segmenters.segnet", "baseline"),
}  # fmt: skip


def task_of(name: str | None) -> TaskName | None:
    """None for a name that is neither here nor a paper's classifier."""
    return ARCHITECTURES[name].task if name in ARCHITECTURES else "classify" if name in NETWORKS else None


def named(task: str, name: str) -> Architecture:
    if task_of(name) != task:
        names = ", ".join(key for key, each in ARCHITECTURES.items() if each.task == task)
        raise CropwalkError(f"There is no network called {name} to {task} with. Choose from {names}.")
    return ARCHITECTURES[name]


def switched_off(name: str | None, without: Sequence[str]) -> tuple[str, ...]:
    """These parts of a network, in its own order."""
    parts = {key: each.parts for key, each in (ARCHITECTURES | NETWORKS).items() if each.parts}
    own = parts.get(name or "", ())
    if {*without} - {*own}:
        known = "; ".join(f"{key} has {', '.join(each)}" for key, each in parts.items())
        raise CropwalkError(f"--without names parts of the --arch: {known}.")
    return tuple(part for part in own if part in without)
