"""Building the detectors and segmenters that `architectures` names."""

from dataclasses import replace
from pkgutil import resolve_name

from cropwalk.nets.architectures import Architecture
from cropwalk.nets.network import Network, Spec


def build(architecture: Architecture, spec: Spec) -> Network:
    maker = resolve_name(f"cropwalk.nets.{architecture.maker}")
    net: Network = maker(replace(spec, backbone=architecture.backbone, width=architecture.width))
    return net
