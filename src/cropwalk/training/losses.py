"""Loss terms. Each returns one value for each element, unreduced."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits


def quality_focal(logit: Tensor, quality: Tensor) -> Tensor:
    """Cross-entropy against a soft target q, times (sigmoid - q)^2 (Li et al. 2020)."""
    entropy = binary_cross_entropy_with_logits(logit, quality, reduction="none")
    return entropy * (logit.sigmoid() - quality).square()


def iou_and_giou(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """For (N, 4) xyxy boxes: IoU, and GIoU = IoU - (hull - union) / hull."""

    def area(start: Tensor, end: Tensor) -> Tensor:
        width, height = (end - start).clamp(min=0).unbind(dim=1)
        return width * height

    (a0, a1), (b0, b1) = a.chunk(2, dim=1), b.chunk(2, dim=1)
    shared = area(torch.maximum(a0, b0), torch.minimum(a1, b1))
    union = area(a0, a1) + area(b0, b1) - shared
    hull = area(torch.minimum(a0, b0), torch.maximum(a1, b1))
    return shared / union, shared / union - (hull - union) / hull
