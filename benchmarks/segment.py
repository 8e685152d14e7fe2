"""Segmenters on real data beside a U-Net: test mean IoU, and the time to predict a folder."""

import json
import shutil
import statistics
import sys
from pathlib import Path

from common import CROPWALK, parser, show, timed

arguments = parser(__doc__)
arguments.add_argument("--sets", nargs="*", default=["wheat-cover", "crop-weed-soil"])
arguments.add_argument("--minutes", type=float, default=2)
arguments.add_argument("--peer-minutes", type=float, default=5, help="0 keeps the last U-Net")
options = arguments.parse_args()
UNET = sys.executable, Path(__file__).with_name("unet_peer.py")


def miou(folder):
    return round(json.loads((folder / "scores.json").read_bytes())["miou"], 3)


for name in options.sets:
    data, model, unet = options.data / name, options.work / name, options.work / f"unet-{name}"
    out, settings = options.work / f"{name}-out", ("--minutes", options.minutes, "--overwrite")
    seconds, memory = timed(*CROPWALK, "train", data / "train", "-o", model, *settings)
    timed(*CROPWALK, "evaluate", model, data / "test", "-o", out, "--overwrite")
    show(tool="cropwalk", data=name, seconds=seconds, memory_mb=memory, miou=miou(out))
    if options.peer_minutes:
        timed(*UNET, "train", data, unet, options.peer_minutes)
    show(tool="unet", data=name, miou=miou(unet))

    images, masks = data / "train/images", options.work / "masks"
    commands = {
        "cropwalk": (*CROPWALK, "predict", model, images, "-o", masks),
        "unet": (*UNET, "predict", unet, images, masks),
    }
    for tool, command in commands.items():
        runs = [shutil.rmtree(masks, ignore_errors=True) or timed(*command)[0] for _ in range(3)]
        show(
            tool=tool, data=name, images=len([*images.iterdir()]), predict_s=statistics.median(runs)
        )
