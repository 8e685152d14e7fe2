"""The lodging study on storm-flattened rice, and the held-out skill on a real trial's scores."""

import json

from common import CROPWALK, parser, show, timed

arguments = parser(__doc__)
arguments.add_argument("--minutes", type=float, default=3, help="for each network; 0 for no study")
options = arguments.parse_args()

trial, crops, model = (
    options.data / "trials/wheat-casselton",
    options.work / "trial",
    options.work / "lodg",
)
join = "--field-book", trial / "field-book.csv", "--field-map", trial / "field-map.csv"
join += "--origin", "bottom-left", "--area", trial / "plots.gpkg"
timed(*CROPWALK, "lodging", trial / "day74.tif", "-o", crops, *join, "--overwrite")
seconds, _ = timed(*CROPWALK, "train", crops, "--label-column", "LODG", "-o", model, "--overwrite")
card = json.loads((model / "model.json").read_bytes())
scores = {
    key: card["validation"].get(key) for key in ("mae", "r2", "kappa", "accuracy", "coverage")
}
show(data="LODG", seconds=seconds, kind=card["calibration"]["kind"], **scores)
show(classes={name: row["images"] for name, row in card["validation"]["by_class"].items()})
show(intervals=card["validation"]["intervals"])

if options.minutes:
    out, settings = options.work / "study", ("--minutes", options.minutes, "--overwrite")
    seconds, memory = timed(
        *CROPWALK, "study", "lodging", options.data / "rice-damage", "-o", out, *settings
    )
    show(study=str(out / "results.csv"), seconds=seconds, memory_mb=memory)
