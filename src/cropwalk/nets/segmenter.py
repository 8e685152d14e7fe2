"""The default segmenter: the trunk, and a thin decoder whose cells each answer for four pixels."""

from torch import Tensor, nn
from torch.nn.functional import interpolate

from cropwalk.nets.blocks import conv, separable
from cropwalk.nets.network import Network, Spec
from cropwalk.nets.trunk import Trunk


class Segmenter(Network):
    """(N, H, W, bands) pixels to the (N, H / 2, W / 2, 4 * classes) logits of `ops.masks`."""

    stride_px = 2
    halo_px = 96
    window_px = 1024

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        # Edges are drawn by the early stages, so here they learn too.
        self.trunk = Trunk(spec).requires_grad_(True)
        half, quarter, eighth, coarse = self.trunk.channels
        self.coarse = conv(coarse, eighth)
        self.eighth = separable(eighth, quarter)
        self.quarter = separable(quarter, 16)
        self.edges = nn.Conv2d(half, 16, 1)
        self.out = nn.Sequential(nn.ReLU(), nn.Conv2d(16, 4 * spec.classes, 3, padding=1))

    def forward(self, pixels: Tensor) -> Tensor:
        half, quarter, eighth, coarse = self.trunk(pixels)
        x = self.eighth(eighth + interpolate(self.coarse(coarse), scale_factor=2.0))
        x = self.quarter(quarter + interpolate(x, scale_factor=2.0))
        raw: Tensor = self.out(self.edges(half) + interpolate(x, scale_factor=2.0))
        return raw.permute(0, 2, 3, 1)
