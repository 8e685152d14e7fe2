"""Running a model: through OpenVINO with no import of torch, or through torch on a GPU."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from cropwalk.core.card import NETWORK_FILE, WEIGHTS_FILE
from cropwalk.core.errors import FileError
from cropwalk.core.types import Array
from cropwalk.core.vino import ov
from cropwalk.models.folder import Model

MOST_STREAMS = 4
"""Each stream holds one window's activations. Further cores work inside the streams."""


@dataclass(frozen=True)
class Runtime:
    """`run` takes (H, W, bands) pixels to the raw output, from up to `workers` threads at once."""

    run: Callable[[Array], Array]
    workers: int
    precision: str


def start(model: Model, device: str | None) -> Runtime:
    return _openvino(model) if (device or "cpu").lower() == "cpu" else torch_runtime(model, device)


def _openvino(model: Model) -> Runtime:
    core = ov.Core()
    precision = "bf16" if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES") else "f32"
    streams = min(core.get_property("CPU", "RANGE_FOR_STREAMS")[1], MOST_STREAMS)
    settings = {
        "PERFORMANCE_HINT": "THROUGHPUT",
        "NUM_STREAMS": str(streams),
        "INFERENCE_PRECISION_HINT": precision,
        "ENABLE_CPU_PINNING": False,  # The reader shares these cores.
    }
    try:
        compiled = core.compile_model(core.read_model(*model.network()), "CPU", settings)
    except RuntimeError as error:
        path = model.folder / NETWORK_FILE
        raise FileError(path, "or its .bin is damaged. Restore both, or train again.") from error
    local = threading.local()

    def run(pixels: Array) -> Array:
        if not hasattr(local, "request"):
            local.request = compiled.create_infer_request()
        local.request.start_async(pixels[None], share_inputs=True)
        local.request.wait()
        raw: Array = local.request.get_output_tensor().data[0].copy()
        return raw

    return Runtime(run, streams, precision)


def torch_runtime(model: Model, device: str | None) -> Runtime:
    from safetensors.torch import load

    from cropwalk.nets import registry, running

    card, where = model.card, running.pick_device(device and device.lower())
    net = registry.build(card.architecture, len(card.bands), len(card.classes), card.pretrained)
    net.load_state_dict(load((model.folder / WEIGHTS_FILE).read_bytes()))
    return Runtime(partial(running.run, net.to(where).eval()), 1, f"torch {where.type}")
