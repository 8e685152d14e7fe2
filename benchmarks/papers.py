"""The papers' networks on real data: DATA_SET:ARCH:MINUTES for each run, scored on `test`."""

import json

from common import CROPWALK, parser, show, timed

RUNS = [
    "larch:yolov5-ca:20",
    "dead-trees:yolov5-ca:4",
    "wheat-cover:separable-seg:2.5",
    "maize-weeds:enhanced-attention:15",
]
arguments = parser(__doc__)
arguments.add_argument("--runs", nargs="*", default=RUNS)
options = arguments.parse_args()

for name, arch, minutes in (run.split(":") for run in options.runs):
    data, model = options.data / name, options.work / f"{name}-{arch}"
    out, settings = options.work / f"{name}-{arch}-scores", ("--arch", arch, "--minutes", minutes)
    seconds, memory = timed(
        *CROPWALK, "train", data / "train", "-o", model, *settings, "--overwrite"
    )
    timed(*CROPWALK, "evaluate", model, data / "test", "-o", out, "--overwrite")
    scores = json.loads((out / "scores.json").read_bytes())
    main = {key: round(scores[key], 3) for key in ("map50", "miou", "accuracy") if key in scores}
    show(
        data=name, arch=arch, seconds=seconds, memory_mb=memory, **main, by_class=scores["by_class"]
    )
