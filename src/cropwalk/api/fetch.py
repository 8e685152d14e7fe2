"""`fetch`: pretrained weights, for a computer that can't reach Hugging Face."""

import shutil
from pathlib import Path

from cropwalk.api.options import PathLike
from cropwalk.core.folders import os_errors, staged
from cropwalk.nets import weights


def fetch(out: PathLike = "backbones") -> Path:
    """Fill the folder `out`, for `train(backbones=out)` here or elsewhere, and return it."""
    out = Path(out)
    source = weights.download(weights.BACKBONE, patience_s=20)
    with os_errors(out), staged(out) as folder:
        shutil.copyfile(source, folder / weights.file_name(weights.BACKBONE))
    return out
