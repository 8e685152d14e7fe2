"""Choosing a torch device, and running a network there on NumPy arrays."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from cropwalk.core.errors import CropwalkError
from cropwalk.core.types import Array


def pick_device(name: str | None) -> torch.device:
    """The named device, or else CUDA when there is one."""
    name = name or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise CropwalkError(f"The device {name} can't be used here. Try --device cpu.") from error


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch inside the block, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def run(net: nn.Module, pixels: Array) -> Array:
    """The raw output for one (H, W, bands) image, in float32."""
    with torch.inference_mode():
        raw: torch.Tensor = net(torch.from_numpy(pixels)[None].to(next(net.parameters()).device))
    return raw[0].cpu().numpy()
