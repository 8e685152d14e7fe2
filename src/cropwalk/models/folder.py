"""The model folder: `model.json`, `weights.safetensors` and the exported network."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load

from cropwalk.core.card import CARD_FILE, FORMAT_VERSION, HEAD_FILE, NETWORK_FILE, ModelCard
from cropwalk.core.errors import CropwalkError, FileError
from cropwalk.core.folders import finish_staged
from cropwalk.ops.answers import Head


@dataclass(frozen=True)
class Model:
    folder: Path
    card: ModelCard

    @classmethod
    def load(cls, folder: Path) -> "Model":
        finish_staged(folder)
        path = folder / CARD_FILE
        if not path.is_file():
            raise CropwalkError(
                f"{folder} is not a model folder: it has no {CARD_FILE}. "
                f"Make one with `cropwalk train DATA -o {folder}`."
            )
        try:
            content = json.loads(path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise FileError(
                    path, "was written by a newer cropwalk. Upgrade cropwalk to use it."
                )
            return cls(folder, ModelCard.model_validate(content))
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise FileError(path, f"is damaged ({cause}). Restore it, or train again.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise FileError(path, f"is damaged ({error}). Restore it, or train again.") from error

    def head(self) -> Head:
        """A classifier's linear layer."""
        path = self.folder / HEAD_FILE
        try:
            head = Head(**load(path.read_bytes()))
        except (SafetensorError, TypeError) as error:
            raise FileError(path, "is damaged. Restore it, or train again.") from error
        if len(head.bias) != len(self.card.classes):
            raise FileError(path, f"has other classes than {CARD_FILE} lists. Restore both.")
        return head

    def fingerprint(self) -> str:
        learnt = HEAD_FILE if self.card.framing else Path(NETWORK_FILE).with_suffix(".bin")
        weights = (self.folder / learnt).read_bytes()
        return hashlib.sha256(self.card.model_dump_json().encode() + weights).hexdigest()
