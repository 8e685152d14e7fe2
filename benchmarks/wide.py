"""Every verb and job, through the command and the API, on a small input and a large one.

One JSON line for each. `growth` is the API's time on the large input over that on the small one,
divided by the same ratio of their sizes: at 1 or less, time grows no faster than the job.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from common import CROPWALK, parser, show, timed

API = """
import json, sys, time, cropwalk
verb, inputs, settings = json.loads(sys.argv[1])
run, start = getattr(cropwalk, verb), time.perf_counter()
result = run(*inputs, **settings)
print(time.perf_counter() - start)
"""
LARCH, SMALL = "model-larch", "model-small"
AREAS, SPOT = (8, 25), {"crop": "maize", "section": 0.5, "position_error": 0.1, "heading": 70}
CASES = {
    # The verb, its input, the two sizes, and its options.
    "predict boxes, photos": ("predict", "photos", (1, 3000), {"model": LARCH}),
    "predict boxes, deflate": ("predict", "tiled", (24, 76), {"model": LARCH}),
    "predict boxes, JPEG": ("predict", "jpeg", AREAS, {"model": LARCH}),
    "predict boxes, striped": ("predict", "striped", AREAS, {"model": LARCH}),
    "predict boxes, five bands": ("predict", "five", AREAS, {"model": "model-five"}),
    "predict masks": ("predict", "field", (2, 6), {"model": "model-weeds"}),
    "predict classes": ("predict", "small", (2000, 20000), {"model": SMALL}),
    "check": ("check", "small", (2000, 20000), {}),
    "train classes": ("train", "small", (2000, 20000), {"minutes": 0.5}),
    "train boxes": ("train", "labelled", AREAS, {"steps": 20}),
    "evaluate": ("evaluate", "labelled", AREAS, {"model": LARCH}),
    "plots": ("plots", "trial", (500, 5000), {}),
    "thermal": ("thermal", "canopies", (300, 3000), {}),
    "lodging": ("lodging", "trial", (500, 5000), {"model": SMALL}),
    "stage": ("stage", "soy", (100, 1000), {"model": SMALL}),
    "weeds": ("weeds", "field", (2, 6), {"model": "model-weeds", **SPOT}),
    "spray": ("spray", "canopies", (300, 3000), {"model": "model-spray", "air": 28}),
    "wilt, mosaic": ("wilt", "jpeg", AREAS, {"model": LARCH, "classes": "high-damage"}),
    "wilt, flight": ("wilt", "flight", (75, 700), {"model": "model-forest"}),
}
BY_SIDE = ("tiled", "jpeg", "striped", "five", "field", "labelled")

arguments = parser(__doc__)
arguments.add_argument("--only", nargs="*", default=[""], help="the beginnings of the cases' names")
arguments.add_argument("--prepare", action="store_true", help="make the inputs, and time nothing")
options = arguments.parse_args()
work = options.work / "wide"
out, cache = work / "out", work / "cache"


def made(name):
    """In a process of its own, since a child's peak memory starts from its parent's."""
    script = Path(__file__).with_name("wide_inputs.py")
    command = sys.executable, script, options.data, work, name
    return subprocess.check_output(command, text=True).splitlines()[-1]


def afresh():
    for folder in out, cache:
        shutil.rmtree(folder, ignore_errors=True)
    os.sync()


def measure(verb, source, settings):
    inputs = [settings.pop("model")] if verb in ("predict", "evaluate") else []
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in settings.items()]
    afresh()
    seconds, memory = timed(*CROPWALK, verb, *inputs, source, "-o", out, *flags)
    afresh()
    call = json.dumps([verb, [*inputs, source, str(out)], settings])
    api_s = float(subprocess.check_output([sys.executable, "-c", API, call]))
    return {"command_s": seconds, "api_s": round(api_s, 2), "memory_mb": memory}


os.environ["CROPWALK_CACHE"] = str(cache)
if not options.prepare:
    show(case="--help", command_s=min(timed(*CROPWALK, "--help")[0] for _ in range(3)))
for name, (verb, kind, sizes, settings) in CASES.items():
    if not name.startswith(tuple(options.only)):
        continue
    sources = [made(f"{kind}-{size}") for size in sizes]
    settings |= {"model": made(settings["model"])} if "model" in settings else {}
    if not options.prepare:
        small, large = (measure(verb, source, {**settings}) for source in sources)
        ratio = (sizes[1] / sizes[0]) ** (2 if kind in BY_SIDE else 1)
        growth = round(large["api_s"] / small["api_s"] / ratio, 2)
        show(case=name, sizes=sizes, small=small, large=large, growth=growth)
