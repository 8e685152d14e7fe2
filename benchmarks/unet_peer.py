"""The segmentation peer: segmentation_models.pytorch's U-Net on a pretrained ResNet-18.

unet_peer.py train DATA OUT MINUTES     scores DATA/test, and exports the network for OpenVINO
unet_peer.py predict OUT IMAGES MASKS   a folder of photos to a folder of masks, through OpenVINO
"""

import json
import math
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
import openvino as ov

CROP, BATCH = 256, 4


def normalised(bgr):
    """(1, 3, H, W), padded to multiples of 32."""
    padded = cv2.copyMakeBorder(bgr, 0, -bgr.shape[0] % 32, 0, -bgr.shape[1] % 32, 4)
    return cv2.dnn.blobFromImage(padded, 1 / 58, mean=(124, 116, 104), swapRB=True)


def pairs(split):
    from PIL import Image

    for path in sorted((split / "images").iterdir()):
        yield cv2.imread(path), np.array(Image.open(split / "masks" / f"{path.stem}.png"))


def train(data, out, minutes):
    import segmentation_models_pytorch as smp
    import timm
    import torch

    torch.manual_seed(0)
    rng, examples = np.random.default_rng(0), list(pairs(data / "train"))
    classes = len((data / "classes.txt").read_text().split())
    net = smp.Unet("resnet18", encoder_weights=None, classes=classes)
    net.encoder.load_state_dict(timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict())
    net.to(memory_format=torch.channels_last)
    optimiser, dice = torch.optim.AdamW(net.parameters()), smp.losses.DiceLoss("multiclass")

    def crop():
        both = np.dstack(examples[rng.integers(len(examples))])
        y, x = rng.integers(np.subtract(both.shape[:2], CROP - 1))
        both = np.rot90(both[y : y + CROP, x : x + CROP], rng.integers(4))[:: rng.choice([-1, 1])]
        return normalised(both[..., :3].copy())[0], both[..., 3]

    start, steps = time.monotonic(), 0
    while (share := (time.monotonic() - start) / 60 / float(minutes)) < 1:
        optimiser.param_groups[0]["lr"] = 1e-3 * (1 + math.cos(math.pi * share)) / 2
        columns = zip(*(crop() for _ in range(BATCH)), strict=True)
        pixels, masks = (torch.from_numpy(np.stack(column)) for column in columns)
        logits = net(pixels.contiguous(memory_format=torch.channels_last)).contiguous()
        optimiser.zero_grad()
        masks = masks.long()
        (torch.nn.functional.cross_entropy(logits, masks) + dice(logits, masks)).backward()
        optimiser.step()
        steps += 1

    out.mkdir(parents=True, exist_ok=True)
    example = torch.zeros(1, 3, CROP, CROP)
    graph = ov.convert_model(net.eval(), example_input=example, input=[1, 3, -1, -1])
    ov.save_model(graph, out / "unet.xml")
    compiled, confusion = ov.compile_model(graph, "CPU"), np.zeros((classes, classes))
    for pixels, mask in pairs(data / "test"):
        said = compiled(normalised(pixels))[0][0].argmax(0)[: mask.shape[0], : mask.shape[1]]
        np.add.at(confusion, (mask, said), 1)
    iou = confusion.diagonal() / (confusion.sum(0) + confusion.sum(1) - confusion.diagonal())
    (out / "scores.json").write_text(
        json.dumps({"miou": iou.mean(), "by_class": [*iou], "steps": steps})
    )


def predict(model, images, out):
    paths = sorted(images.iterdir())
    graph = ov.Core().read_model(model / "unet.xml")
    graph.reshape(list(normalised(cv2.imread(paths[0])).shape))
    compiled = ov.compile_model(graph, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
    Path(out).mkdir(parents=True, exist_ok=True)

    def work(share):
        request = compiled.create_infer_request()
        for path in share:
            height, width, _ = (pixels := cv2.imread(path)).shape
            logits = request.infer(normalised(pixels), share_outputs=True)[0][0]
            mask = logits[:, :height, :width].argmax(0).astype(np.uint8)
            cv2.imwrite(Path(out, f"{path.stem}.png"), mask)

    work(paths[:1])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, (paths[1::2], paths[2::2])))


if __name__ == "__main__":
    verb, first, second, third = sys.argv[1:]
    {"train": train, "predict": predict}[verb](Path(first), Path(second), third)
