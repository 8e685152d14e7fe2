"""The whole `predict` command on mosaics, beside the bare read and the tuned peer.

It uses the larch models that detect.py leaves in the work folder. Each figure is the median of
`--repeats` runs, taken in turn, with the file in the system's cache.
"""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from common import CROPWALK, PEER_SCRIPT, parser, show, timed

MOSAIC = [sys.executable, Path(__file__).with_name("mosaic.py")]
API = """
import sys, time
from cropwalk import predict
start = time.perf_counter()
predict(*sys.argv[1:], overwrite=True)
print(time.perf_counter() - start)
"""

arguments = parser(__doc__)
arguments.add_argument("--model", type=Path)
arguments.add_argument("--repeats", type=int, default=3)
arguments.add_argument(
    "--mosaics", nargs="*", default=["tiled:24", "tiled:76", "striped:24", "jpeg:24", "rgba:24"]
)
options = arguments.parse_args()
work = options.work
model, out, peer = options.model or work / "larch-5", work / "survey", work / "peer-larch"


def printed_seconds(*command):
    return round(float(subprocess.check_output(command)), 2), None


def measure(name, source, **others):
    tools = {
        "command": lambda: timed(*CROPWALK, "predict", model, source, "-o", out, "--overwrite"),
        "api": lambda: printed_seconds(sys.executable, "-c", API, model, source, out),
        **others,
    }
    rounds = [{tool: run() for tool, run in tools.items()} for _ in range(options.repeats)]
    for tool in tools:
        seconds, memory = zip(*(each[tool] for each in rounds), strict=True)
        show(input=name, tool=tool, seconds=median(seconds), runs=seconds, memory_mb=memory[-1])


def measure_mosaic(name, with_peer):
    layout, side = name.split(":")
    if not (mosaic := work / f"{layout}-{side}.tif").exists():
        timed(*MOSAIC, "make", options.data, mosaic, side, layout)
    os.sync()  # Writing a new mosaic out to the disk would run beside the timings.
    others = {"read": lambda: printed_seconds(*MOSAIC, "read", mosaic)}
    if with_peer:
        if not any(peer.glob("run/weights/*openvino_model")):
            timed(options.peer, PEER_SCRIPT, "export", peer)
        table = peer / "survey.csv"
        others["sahi"] = lambda: timed(options.peer, PEER_SCRIPT, "survey", peer, mosaic, table)
    measure(name, mosaic, **others)


for name in options.mosaics:
    measure_mosaic(name, with_peer=options.peer and name == "tiled:24")
measure("300 photos", options.data / "larch")
measure("1 photo", min((options.data / "larch/test/images").iterdir()))
