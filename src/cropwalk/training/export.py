"""A trained network as the two files of a model folder."""

import warnings
from pathlib import Path

import torch
from safetensors.torch import save
from torch import nn

from cropwalk.core.card import NETWORK_FILE, WEIGHTS_FILE
from cropwalk.core.vino import ov


def export(net: nn.Module, bands: int, is_8_bit: bool, folder: Path) -> None:
    """Write the weights, and an OpenVINO graph from (1, H, W, bands) pixels to the raw output."""
    state = {name: tensor.contiguous() for name, tensor in net.state_dict().items()}
    (folder / WEIGHTS_FILE).write_bytes(save(state))
    example = torch.zeros(1, 32, 32, bands, dtype=torch.uint8 if is_8_bit else torch.float32)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        traced = torch.jit.trace(net.eval(), example, check_trace=False)  # type: ignore[no-untyped-call]
        graph = ov.convert_model(traced, example_input=example, input=[1, -1, -1, bands])
    try:
        ov.save_model(graph, folder / NETWORK_FILE, compress_to_fp16=False)
        ov.Core().read_model(folder / NETWORK_FILE)
    except RuntimeError as error:
        raise OSError(f"{NETWORK_FILE} could not be written whole") from error
