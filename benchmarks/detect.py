"""Training time and test mAP50 on real data, beside the tuned peer. Prints a JSON line for each."""

import json

from common import CROPWALK, PEER_SCRIPT, parser, show, timed

arguments = parser(__doc__)
arguments.add_argument("--runs", nargs="*", default=["larch:1", "larch:5", "dead-trees:5"])
arguments.add_argument("--peer-runs", nargs="*", default=["larch:10", "dead-trees:10"])
arguments.add_argument("--seed", type=int, default=0)
options = arguments.parse_args()


def report(tool, name, minutes, cost, folder):
    map50 = round(json.loads((folder / "scores.json").read_text())["map50"], 3)
    show(tool=tool, data=name, minutes=minutes, seconds=cost[0], memory_mb=cost[1], map50=map50)


for name, minutes in (run.split(":") for run in options.runs):
    data, model = options.data / name, options.work / f"{name}-{minutes}"
    scores = options.work / f"{name}-{minutes}-scores"
    settings = "--minutes", minutes, "--seed", options.seed, "--overwrite"
    cost = timed(*CROPWALK, "train", data / "train", "-o", model, *settings)
    timed(*CROPWALK, "evaluate", model, data / "test", "-o", scores, "--overwrite")
    report("cropwalk", name, minutes, cost, scores)

for name, minutes in (run.split(":") for run in options.peer_runs if options.peer):
    out = options.work / f"peer-{name}"
    cost = timed(options.peer, PEER_SCRIPT, "train", options.data / name, out, minutes)
    report("ultralytics", name, minutes, cost, out)
