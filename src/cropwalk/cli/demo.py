"""`cropwalk demo`."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import cropwalk
from cropwalk.cli.console import running, say
from cropwalk.cli.options import Out, Overwrite


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in sorted(counts.items()) if name)


def demo(out: Out = Path("cropwalk-demo"), overwrite: Overwrite = False) -> None:
    """Run all five jobs on simulated scenes, in a minute or two."""
    with running() as progress:
        ran = cropwalk.demo(out, overwrite=overwrite, progress=progress)
    plots = _listed(Counter(filter(None, ran.lodging.columns["label"])))
    photos = _listed(Counter(each.label for each in ran.stage.photos.values()))
    spared = ran.weeds.spray.spared if ran.weeds.spray else 0
    for job, result, found in (
        ("lodging", ran.lodging, f"Plots: {plots} (truly {_listed(ran.lodging_truth)})"),
        ("stage", ran.stage, f"Photos: {photos}"),
        ("weeds", ran.weeds, f"The spray map spares {spared:.0%} of the field"),
        ("spray", ran.spray, f"Go back to {len(ran.spray.again)} of {len(ran.spray.trees)} trees"),
        ("wilt", ran.wilt, f"Trees: {_listed(ran.wilt.counts)} (truly {_listed(ran.truth)})"),
    ):
        say(f"\n{job:9}{found}\n{'':9}{result.report}")
    say(
        f'\nOpen the reports in a browser. To correct a result: cropwalk review "{ran.wilt.folder}"'
    )
