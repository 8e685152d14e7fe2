from itertools import chain

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cropwalk.core.types import Boxes, Rect
from cropwalk.imagery.place import Place
from cropwalk.ops import decode
from cropwalk.ops.boxes import iou, overlaps
from cropwalk.ops.scale import working_scale
from cropwalk.ops.suppression import nms
from cropwalk.ops.windows import ALIGN_PX, equal_windows, grid
from cropwalk.training.detect import cell_targets
from cropwalk.training.losses import iou_and_giou

box = st.tuples(*[st.integers(-50, 150)] * 2, *[st.integers(1, 120)] * 2)
boxes = st.lists(box, max_size=40).map(
    lambda rows: np.array([[x, y, x + w, y + h] for x, y, w, h in rows], float).reshape(-1, 4)
)


@given(boxes, boxes, st.sampled_from([0.01, 0.3, 0.5]))
def test_the_index_finds_the_pairs_that_brute_force_does(a, b, least):
    i, j, _ = overlaps(a, b, least)
    pairs = [(m, n) for m in range(len(a)) for n in range(len(b))]
    expected = [(m, n) for m, n in pairs if iou(a[[m]], b[[n]])[0] >= least]
    assert sorted(zip(i.tolist(), j.tolist(), strict=True)) == expected


@given(boxes, st.integers(0, 99))
def test_nms_is_greedy(xyxy, seed):
    score = np.random.default_rng(seed).random(len(xyxy))
    kept = []
    for i in np.argsort(-score):
        if all(iou(xyxy[[i]], xyxy[[k]])[0] < 0.3 for k in kept):
            kept.append(i)
    assert nms(xyxy, score, 0.3).tolist() == kept


def test_nms_has_no_cap():
    corners = np.mgrid[:200, :200].reshape(2, -1).T * 12.0
    xyxy = np.hstack([corners, corners + 10])
    score = np.repeat([0.9, 0.5], len(xyxy))
    assert sorted(nms(np.vstack([xyxy, xyxy + 1]), score, 0.5)) == list(range(len(xyxy)))


@given(st.integers(1, 700), st.integers(1, 700), st.integers(16, 400))
def test_windows_cover_an_image_once_on_the_stride(width, height, most):
    image, covered = Rect(0, 0, width, height), np.zeros((height, width), int)
    cores = grid(image, most, most, ALIGN_PX)
    windows = list(chain(*equal_windows(cores, 40, image)))
    for core, window in zip(chain(*cores), windows, strict=True):
        covered[core.within(image)] += 1
        needed = core.grown(40).overlap(image)
        assert max(core.width, core.height) <= most
        assert window.overlap(needed) == needed
        assert min(window) >= 0
        assert not any(edge % ALIGN_PX for edge in window)
    assert len({(window.width, window.height) for window in windows}) == 1
    assert (covered == 1).all()


@given(st.floats(0, 7), st.floats(0.01, 5), st.floats(-1e4, 1e4), st.floats(-1e4, 1e4))
def test_a_turned_place_goes_to_the_map_and_back(angle, size, x, y):
    cos, sin = size * np.cos(angle), size * np.sin(angle)
    place = Place("EPSG:32633", (cos, sin, 5e5, sin, -cos, 6e6))
    assert place.to_pixels(place.to_map(np.array([[x, y]])))[0] == pytest.approx([x, y], abs=1e-5)
    assert place.gsd_m(0, 0) == pytest.approx((size / 0.9996,) * 2, rel=1e-4)


@pytest.mark.parametrize(
    ("crs", "transform", "metres"),
    [
        ("EPSG:4326", (1e-6, 0, 15, 0, -1e-6, 60), (0.0558, 0.1114)),
        ("EPSG:3857", (0.2, 0, 0, 0, -0.2, 8399738), (0.1, 0.1)),
        ("EPSG:2263", (1, 0, 984250, 0, -1, 200000), (0.3048, 0.3048)),
        ("EPSG:4547", (0.1, 0, 500000, 0, -0.1, 3400000), (0.1, 0.1)),
        ('LOCAL_CS["site",UNIT["foot",0.3048]]', (1, 0, 0, 0, -1, 0), (0.3048, 0.3048)),
    ],
)
def test_pixel_sizes_are_in_ground_metres(crs, transform, metres):
    assert Place(crs, transform).gsd_m(0, 0) == pytest.approx(metres, rel=5e-3)


@given(st.floats(30, 100), st.floats(30, 100), st.floats(16, 60), st.floats(16, 60))
def test_decoding_inverts_the_training_targets(x, y, width, height):
    true = Boxes.of([x - width / 2, y - height / 2, x + width / 2, y + height / 2], [1])
    weight, box, label = cell_targets(true, 16, 8)
    quality = (0.9 * weight).clip(1e-6)
    reach = np.log((box * (-1, -1, 1, 1)).clip(1e-3))
    raw = np.dstack([np.log(quality / (1 - quality)), reach, 20 * np.eye(2)[label]])
    found = decode.detections(decode.candidates(raw, 8, 0.3), Rect(0, 0, 200, 200), 0.3, False)
    assert found.xyxy_px == pytest.approx(true.xyxy_px, abs=0.1)
    assert (found.label.tolist(), found.confidence.tolist()) == ([1], [0.9])


def test_small_objects_in_neighbouring_cells_stay_two():
    raw = np.tile([-9, *[np.log(0.5)] * 4, 0], (3, 4, 1))
    raw[1, 1:3, 0] = 2, 1
    assert decode.candidates(raw, 8, 0.3)[:, :4].tolist() == [[8, 8, 16, 16], [16, 8, 24, 16]]


def test_an_object_of_doubtful_class_is_one_object():
    candidate, image = np.array([[0, 0, 9, 9, 0.8, 0.45, 0.55]]), Rect(0, 0, 20, 20)
    assert decode.detections(candidate, image, 0.3, False).label.tolist() == [1]
    both = decode.detections(candidate, image, 0.3, True)
    assert (both.label.tolist(), both.alternative.tolist()) == ([1, 0], [False, True])


def test_giou_of_two_squares():
    values = iou_and_giou(torch.tensor([[0.0, 0, 2, 2]]), torch.tensor([[1.0, 1, 3, 3]]))
    assert [value.item() for value in values] == pytest.approx([0.142857, -0.079365], abs=1e-6)


@pytest.mark.parametrize(("size", "scale"), [(30, 1), (16, 1), (8, 2), (2, 4)])
def test_imagery_is_enlarged_only_for_small_objects(size, scale):
    assert working_scale(np.full((9, 2), size), 39) == scale


@given(st.floats(39, 3000))
def test_the_working_scale_brings_objects_to_one_size(size):
    assert 33 < size * working_scale(np.full((9, 2), size), 39) < 45
