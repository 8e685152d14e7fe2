"""Rendering a report: one HTML file that holds all it needs, and asks nothing of the network."""

import base64
import colorsys
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from cropwalk.core.version import __version__

# Bright, far apart, and unlike foliage.
_COLOURS = ("#ff3d3d", "#00e0ff", "#ffe100", "#ff5cf0", "#ff9a1f", "#8f8fff", "#ffffff", "#7dffb2")


def colour(index: int) -> str:
    if index < len(_COLOURS):
        return _COLOURS[index]
    return "#" + "".join(
        f"{round(255 * c):02x}" for c in colorsys.hsv_to_rgb(index * 0.618 % 1, 0.7, 1)
    )


def base64_text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _leaflet(name: str) -> str:
    return (files("xstatic.pkg.leaflet") / "data" / name).read_text("utf-8")


def write_page(path: Path, template: str, **values: object) -> None:
    environment = Environment(
        loader=PackageLoader("cropwalk.outputs"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "jpeg": lambda data: f"data:image/jpeg;base64,{base64_text(data)}",
        "score": lambda value: "n/a" if value is None else f"{value:.3f}",
        "number": "{:,}".format,
    }
    environment.globals |= {"colour": colour, "leaflet": _leaflet, "version": __version__}
    path.write_text(environment.get_template(template).render(values), "utf-8")
