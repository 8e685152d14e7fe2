"""Layers that several networks share."""

from torch import nn


def conv(
    inputs: int, outputs: int, kernel: int = 1, groups: int = 1, gap: int = 1
) -> nn.Sequential:
    """A convolution that keeps the size, batch norm and ReLU. `gap` is its dilation."""
    layer = nn.Conv2d(inputs, outputs, kernel, 1, gap * (kernel // 2), gap, groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def separable(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(conv(inputs, inputs, kernel, inputs), conv(inputs, outputs))
