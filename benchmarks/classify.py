"""Classifiers on real data: test scores, training time, few photos, and unfamiliar images."""

import csv
import json
import os
import random
import shutil
import tempfile

from common import CROPWALK, parser, show, timed

arguments = parser(__doc__)
arguments.add_argument(
    "--runs", nargs="*", default=["maize-weeds:1", "maize-weeds:", "rice-damage:"]
)
arguments.add_argument("--draws", type=int, default=5, help="of ten photos a class")
options = arguments.parse_args()
KEYS = "accuracy", "f1", "calibration_error", "sure_share", "sure_accuracy"


def measure(name, data, test, *settings):
    """With an empty cache. Returns the model."""
    model, out = options.work / name, options.work / f"{name}-scores"
    with tempfile.TemporaryDirectory() as os.environ["CROPWALK_CACHE"]:
        seconds, memory = timed(*CROPWALK, "train", data, "-o", model, *settings, "--overwrite")
    test_s, _ = timed(*CROPWALK, "evaluate", model, test, "-o", out, "--overwrite")
    card, scores = (json.loads(p.read_bytes()) for p in (model / "model.json", out / "scores.json"))
    show(
        run=name,
        seconds=seconds,
        memory_mb=memory,
        side_px=card["framing"]["side_px"],
        validation=round(card["validation"]["accuracy"], 3),
        evaluate_s=test_s,
        **{key: scores[key] and round(scores[key], 4) for key in KEYS},
    )
    return model


for name, minutes in (run.split(":") for run in options.runs):
    data, settings = options.data / name, ["--minutes", minutes] * bool(minutes)
    model = measure(f"{name}-{minutes or 'default'}", data / "train", data / "test", *settings)
    if name == "maize-weeds":
        out, larch = options.work / "larch-answers", options.data / "larch/test"
        timed(*CROPWALK, "predict", model, larch, "-o", out, "--overwrite")
        with (out / "results.csv").open(encoding="utf-8-sig") as file:
            marks = [row["unsure"] == "true" for row in csv.DictReader(file)]
        show(run="larch through that model", images=len(marks), unsure=sum(marks))

for draw in range(options.draws):
    few, maize = options.work / "ten-photos", options.data / "maize-weeds"
    shutil.rmtree(few, ignore_errors=True)
    for folder in sorted((maize / "train").iterdir()):
        (few / folder.name).mkdir(parents=True)
        for path in random.Random(f"{draw} {folder.name}").sample(sorted(folder.iterdir()), 10):
            shutil.copy(path, few / folder.name)
    measure(f"ten-photos-{draw}", few, maize / "test")
