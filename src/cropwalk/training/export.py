"""A trained network as the files of a model folder."""

import warnings
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import save

from cropwalk.core.card import INT8_FILE, NETWORK_FILE, WEIGHTS_FILE
from cropwalk.core.vino import HAS_INT8, Compiled, ov, read_graph
from cropwalk.training.loop import Fit, Task
from cropwalk.training.quantise import quantised

V = TypeVar("V")

MOST_INT8_LOSS = 0.01
"""How much validation score the int8 network may cost, and still be the one that surveys."""


def export(fit: Fit[V], task: Task[V], folder: Path) -> tuple[V, bool]:
    """Write the weights, and OpenVINO graphs from (1, H, W, bands) pixels to the raw output.

    Returns the validation of the graph that will survey, and whether that one is int8. Only 8-bit
    imagery is tried in int8, since other pixels are to keep their precision.
    """
    state = {name: tensor.contiguous() for name, tensor in fit.net.state_dict().items()}
    (folder / WEIGHTS_FILE).write_bytes(save(state))
    samples = [*task.batch()[0], *task.batch()[0]]
    example = torch.from_numpy(samples[0][None, :32, :32].copy())
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        traced = torch.jit.trace(fit.net.eval(), example, check_trace=False)  # type: ignore[no-untyped-call]
        graph = ov.convert_model(traced, example_input=example, input=[1, -1, -1, example.shape[3]])
    graph = _saved(graph, folder / NETWORK_FILE)
    if HAS_INT8 and example.dtype == torch.uint8:
        small = quantised(graph, samples)
        score, validation = task.validate(Compiled(small))
        if score >= fit.score - MOST_INT8_LOSS:
            _saved(small, folder / INT8_FILE)
            return validation, True
    return fit.validation, False


def _saved(graph: ov.Model, path: Path) -> ov.Model:
    """The graph as it reads back, which shows that it was written whole."""
    try:
        ov.save_model(graph, path, compress_to_fp16=False)
        return read_graph(path)
    except RuntimeError as error:
        raise OSError(f"{path.name} could not be written whole") from error
