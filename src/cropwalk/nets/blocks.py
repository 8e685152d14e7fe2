"""Layers that several networks share."""

from torch import nn


def conv(
    inputs: int,
    outputs: int,
    kernel: int = 1,
    groups: int = 1,
    stride: int = 1,
    activation: type[nn.ReLU | nn.SiLU] = nn.ReLU,
) -> nn.Sequential:
    """A padded convolution, batch norm and an activation."""
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), activation(inplace=True))


def separable(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(conv(inputs, inputs, kernel, inputs), conv(inputs, outputs))
