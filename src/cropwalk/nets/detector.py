"""The default detector: the trunk, a top-down path to stride 8, and one anchor-free head."""

import math

import torch
from torch import Tensor, nn

from cropwalk.nets.blocks import conv, separable
from cropwalk.nets.network import Network, Spec
from cropwalk.nets.trunk import Trunk

WIDTH = 64


class Detector(Network):
    """(N, H, W, bands) pixels to the (N, H / 8, W / 8, 5 + classes) output of `ops.decode`."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.trunk, classes = Trunk(spec), spec.classes
        self.fine, self.coarse = (conv(channels, WIDTH) for channels in self.trunk.channels[2:])
        self.head = nn.Sequential(separable(WIDTH, WIDTH), separable(WIDTH, WIDTH))
        self.out = nn.Conv2d(WIDTH, 5 + classes, 1)
        nn.init.normal_(self.out.weight, std=0.01)
        # Start by finding few objects, each four strides wide.
        self.out.bias = nn.Parameter(torch.tensor([-3.0] + [math.log(2)] * 4 + [0.0] * classes))

    def forward(self, pixels: Tensor) -> Tensor:
        *_, fine, coarse = self.trunk(pixels)
        merged = self.fine(fine) + nn.functional.interpolate(self.coarse(coarse), scale_factor=2.0)
        raw: Tensor = self.out(self.head(merged))
        return raw.permute(0, 2, 3, 1)
