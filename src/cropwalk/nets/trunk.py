"""A mobile backbone, cut after stride 16: field objects are small, so the rest would be wasted."""

from itertools import pairwise

import timm
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from cropwalk.nets.encoders import with_bands
from cropwalk.nets.network import Spec, standardised
from cropwalk.nets.weights import BACKBONE, damaged

FROZEN_STAGES = 3
COARSE_BLOCKS = 3
"""Of the six blocks at stride 16. The others cost a fifth of the time and gain next to nothing."""


def _fold_norms(stage: nn.Module) -> None:
    """Merge each batch norm, with its statistics as they stand, into the convolution before it."""
    for module in list(stage.eval().modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(module, norm_name, norm.act)


class Trunk(nn.Module):
    """(N, H, W, bands) pixels from 0 to 255, to features at strides 2, 4, 8 and 16.

    With pretrained weights and three bands, the early stages are frozen. They hold the largest
    activations, so that doubles the steps in a minute.
    """

    channels = (32, 32, 64, 96)

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        whole = timm.create_model(BACKBONE, in_chans=spec.bands)
        if spec.weights:
            with damaged(spec.weights, BACKBONE):
                state = load_file(spec.weights)
                state["conv_stem.weight"] = with_bands(state["conv_stem.weight"], spec.bands)
                whole.load_state_dict(state)
        parts = dict(whole.named_children())
        stem_stage = nn.Sequential(parts["conv_stem"], parts["bn1"])
        second, third, fourth, *_ = parts["blocks"].children()
        fourth = nn.Sequential(*list(fourth.children())[:COARSE_BLOCKS])
        self.stages = nn.ModuleList([stem_stage, second, third, fourth])
        if spec.pretrained and spec.bands == 3:
            for stage in list(self.stages)[:FROZEN_STAGES]:
                _fold_norms(stage)
                stage.requires_grad_(False)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        features = [standardised(pixels)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]
