"""Checks on the options that several verbs share."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, get_args

from cropwalk.core.card import TaskName
from cropwalk.core.errors import CropwalkError
from cropwalk.core.names import Names as Names
from cropwalk.core.names import classes_named
from cropwalk.core.names import name_list as name_list
from cropwalk.core.progress import Log

if TYPE_CHECKING:
    from cropwalk.labels.dataset import Reading

PathLike: TypeAlias = str | os.PathLike[str]


def paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    several = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    return [Path(path) for path in several]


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
    wanted = classes_named("--classes", classes or known, known)
    hint = "" if classes else " (all classes; --classes chooses)"
    log.note(f"Counted as diseased: {', '.join(known[k] for k in wanted)}{hint}")
    return wanted
