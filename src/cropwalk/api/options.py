"""Checks on the options that several verbs share."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, get_args

from cropwalk.core.card import TaskName
from cropwalk.core.errors import CropwalkError
from cropwalk.core.progress import Log

if TYPE_CHECKING:
    from cropwalk.labels.dataset import Reading

PathLike: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]


def paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    several = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    return [Path(path) for path in several]


def name_list(names: Names | None) -> list[str] | None:
    """From `"blue,green,red"` or a sequence of names."""
    return names.split(",") if isinstance(names, str) else list(names) if names else None


def reading(
    task: str | None,
    labels: PathLike | None,
    label_column: str | None,
    bands: Names | None,
    background: str | None,
) -> "Reading":
    from cropwalk.labels.dataset import Reading  # `predict` has no use for the label readers.

    known: tuple[TaskName, ...] = get_args(TaskName)
    if task and task not in known:
        raise CropwalkError(f"--task must be one of {', '.join(known)}, but is {task}.")
    chosen = next((name for name in known if name == task), None)
    return Reading(
        chosen, Path(labels) if labels else None, label_column, name_list(bands), background
    )


def require_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value < math.inf:
            raise CropwalkError(f"--{name.replace('_', '-')} must be above 0, but is {value}.")


def require_share(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 <= value <= 1:
            raise CropwalkError(f"--{name.replace('_', '-')} must be from 0 to 1, but is {value}.")


def diseased_classes(known: Sequence[str], classes: Names | None, log: Log) -> list[int]:
    asked = [classes] if isinstance(classes, str) and classes in known else name_list(classes)
    numbers = {name.casefold(): k for k, name in enumerate(known)}
    wanted = set()
    for name in known if asked is None else asked:
        k = known.index(name) if name in known else numbers.get(name.strip().casefold())
        if k is None:
            raise CropwalkError(
                f'--classes names "{name}", but the classes are {", ".join(known)}.'
            )
        wanted.add(k)
    hint = " (all classes; --classes chooses)" if asked is None else ""
    log.note(f"Counted as diseased: {', '.join(known[k] for k in sorted(wanted))}{hint}")
    return sorted(wanted)
