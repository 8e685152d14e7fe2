"""Any of timm's networks, as the source of a classifier's features."""

import math
from pathlib import Path

import timm
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from cropwalk.core.card import Framing
from cropwalk.core.errors import CropwalkError, FileError

SIDE_PX = 224


def full_name(name: str) -> str:
    """With the tag of its weights, as Hugging Face has it."""
    try:
        settings = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # An unknown tag.
        settings = None
    if settings is None:
        alike = timm.list_pretrained(f"{name[:8]}*")[:3] or ["resnet50.a1_in1k"]
        raise CropwalkError(
            f"There is no network called {name}. A classifier takes the name of any of timm's, "
            f"such as {', '.join(alike)}."
        )
    return f"{settings.architecture}.{settings.tag}" if settings.tag else name


class Backbone(nn.Module):
    """(N, H, W, 3) pixels from 0 to 255, to (N, h, w, D) features."""

    mean: Tensor
    spread: Tensor

    def __init__(self, name: str, weights: Path | None = None) -> None:
        super().__init__()
        settings = timm.models.get_pretrained_cfg(name)
        assert settings is not None
        side_px = settings.input_size[-1] if settings.fixed_input_size else SIDE_PX
        # Plain transformers can be rebuilt for another size, and DINOv2's own is 518 px.
        sized = {"img_size": (side_px := SIDE_PX)} if name.startswith(("vit_", "deit")) else {}
        try:
            self.net = timm.create_model(
                name,
                pretrained=weights is not None,
                pretrained_cfg_overlay={"file": str(weights), "custom_load": False},
                num_classes=0,
                **sized,  # type: ignore[arg-type]
            )
        except (SafetensorError, KeyError, RuntimeError, ValueError) as error:
            reason = f"is damaged, or not the weights of {name}. Delete it and fetch it again."
            raise FileError(weights or Path(name), reason) from error
        self.framing = Framing(side_px=side_px, unit_px=32, is_square=settings.fixed_input_size)
        self.register_buffer("mean", 255 * torch.tensor(settings.mean))
        self.register_buffer("spread", 255 * torch.tensor(settings.std))

    def forward(self, pixels: Tensor) -> Tensor:
        x = ((pixels.to(torch.float32) - self.mean) / self.spread).permute(0, 3, 1, 2)
        found: Tensor = self.net.forward_features(x)  # type: ignore[operator]
        if found.ndim == 3:  # Tokens. Every patch gets the class token too.
            patches = found[:, getattr(self.net, "num_prefix_tokens", 0) :]
            side = math.isqrt(int(patches.shape[1]))
            both = torch.cat([patches, found[:, :1].expand_as(patches)], dim=2)
            return both.reshape(-1, side, side, both.shape[2])
        is_last = getattr(self.net, "output_fmt", "NCHW") == "NHWC"
        return found if is_last else found.permute(0, 2, 3, 1)


class Classifier(nn.Module):
    """A backbone and a linear head, as `ops.answers` computes them: pixels to (N, classes)."""

    def __init__(self, trunk: Backbone, features: int, classes: int) -> None:
        super().__init__()
        self.trunk, self.head = trunk, nn.Linear(features, classes)
        self.gain = math.sqrt(features)
        """Features of unit length are small. This brings each to about 1, as optimisers expect."""

    def forward(self, pixels: Tensor) -> Tensor:
        pooled = nn.functional.normalize(self.trunk(pixels).float().mean(dim=(1, 2)))
        logits: Tensor = self.head(pooled * self.gain)
        return logits
