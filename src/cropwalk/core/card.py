"""The model card: all that a model folder says about its network, stored as `model.json`."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

FORMAT_VERSION = 1
CARD_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
NETWORK_FILE = "network.xml"
INT8_FILE = "network-int8.xml"


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Scaling(Record):
    """The pixel values of each band that the network sees as 0 and as 255."""

    pixel_type: str
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def uniform(cls, pixel_type: str, bands: int, low: float = 0, high: float = 255) -> "Scaling":
        return cls(pixel_type=pixel_type, low=(low,) * bands, high=(high,) * bands)


class ClassScores(Record):
    """Scores on `boxes` labelled objects. One that no label can support is None."""

    boxes: int
    precision: float | None
    recall: float | None
    f1: float | None
    map50: float | None
    map50_95: float | None


class Scores(ClassScores):
    """Precision, recall and F1 pool all classes at `threshold`; mAP is the mean over classes."""

    threshold: float
    by_class: dict[str, ClassScores]


class Checkpoint(Record):
    """The mean training loss since the last checkpoint, and the validation score."""

    step: int
    loss: float
    score: float


class ModelCard(Record):
    """Lengths in `_px` are at the working scale: `scale` times the training imagery's pixels."""

    format_version: int = FORMAT_VERSION
    task: Literal["detect"] = "detect"
    architecture: str
    backbone: str
    pretrained: bool
    classes: tuple[str, ...] = Field(min_length=1)
    bands: tuple[str, ...] = Field(min_length=3)
    scaling: Scaling
    scale: PositiveFloat
    gsd_m: PositiveFloat | None
    stride_px: PositiveInt
    window_px: PositiveInt
    halo_px: int = Field(ge=0)
    int8: bool
    threshold: float = Field(ge=0, le=1)
    validation: Scores
    held_out: str
    seed: int
    steps: int
    history: tuple[Checkpoint, ...]
