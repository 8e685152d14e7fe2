"""The table that names the classifiers that are trained whole, as their papers do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Network:
    """A timm `backbone`. `has_attention`: Coordinate Attention replaces squeeze-and-excitation."""

    backbone: str
    has_attention: bool = False
    has_focal_loss: bool = False
    parts: tuple[str, ...] = ()


_MEDIUM, _SMALL = (f"tf_efficientnetv2_{size}.in21k_ft_in1k" for size in "ms")
NETWORKS = {
    "efficientnetv2-c": Network(_MEDIUM, has_attention=True, has_focal_loss=True),
    "efficientnetv2-c-s": Network(_SMALL, has_attention=True, has_focal_loss=True),
    "efficientnetv2": Network(_MEDIUM),
    "efficientnetv2-s": Network(_SMALL),
    "resnet-101": Network("resnet101.a1h_in1k"),
}
