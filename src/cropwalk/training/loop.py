"""The one training loop. A task supplies the batches, the loss and the validation score."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from cropwalk.core.budget import Budget
from cropwalk.core.card import Checkpoint
from cropwalk.core.errors import CropwalkError
from cropwalk.core.progress import Progress
from cropwalk.core.types import Array
from cropwalk.nets import running

V = TypeVar("V", covariant=True)

CHECKS = (0.2, 0.4, 0.6, 0.7, 0.8, 0.9)
"""The shares of the run after which it validates, beside its end."""
CHECKING_SHARE = 0.03
"""A check is passed over while checks have taken more than this share of the time."""
RESERVE_S, RESERVE_STEPS = 2.3, 30
"""Kept back for saving and for starting and ending the program: longer where steps are slower."""
WARM_UP_STEPS, SETTLED_STEPS = 20, 300
AVERAGED_SHARE = 0.2
"""The kept weights are a running mean over about this share of the steps so far."""


class Task(Protocol[V]):
    @property
    def recipe(self) -> "Recipe": ...

    def batch(self) -> Sequence[Array]:
        """Fresh (N, H, W, bands) pixels, followed by their targets."""

    def loss(self, raw: Tensor, targets: Sequence[Tensor]) -> Tensor: ...

    def validate(self, run: Callable[[Array], Array]) -> tuple[float, V]:
        """A score, higher being better, and whatever else should be kept of the best."""


@dataclass(frozen=True)
class Recipe:
    """AdamW, with both rates on a cosine over the budget.

    The trunk's is for the weights in a module called `trunk`.
    With `drops`, SGD with a momentum of 0.9, whose rates fall by a tenth so many times. One that
    `settles` is for a network from scratch, whose batch norms change quickly.
    """

    trunk_rate: float
    head_rate: float
    weight_decay: float
    drops: int = 0
    settles: bool = False

    def ramp(self, step: int, share: float) -> float:
        if self.drops:
            return float(0.9 ** math.floor(share * self.drops))
        return min((step + 1) / WARM_UP_STEPS, 1) * (0.51 + 0.49 * math.cos(math.pi * share))


@dataclass(frozen=True)
class Fit(Generic[V]):
    """The best network of a run, on the CPU, and its validation."""

    net: nn.Module
    score: float
    validation: V
    steps: int
    history: tuple[Checkpoint, ...]


class _Learner:
    """A network, its optimiser, and the running mean of its weights."""

    def __init__(self, net: nn.Module, recipe: Recipe, device: torch.device) -> None:
        self.device, self.steps = device, 0
        self._net = net.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.mean = copy.deepcopy(net).eval()
        self._rates = recipe.trunk_rate, recipe.head_rate
        learning = [("trunk." in n, p) for n, p in net.named_parameters() if p.requires_grad]
        groups = [{"params": [p for t, p in learning if t == trunk]} for trunk in (True, False)]
        kind = partial(torch.optim.SGD, momentum=0.9) if recipe.drops else torch.optim.AdamW
        self._optimiser = kind(groups, weight_decay=recipe.weight_decay, fused=True)
        self._bf16 = running.has_bf16(device)
        self._now, self._averaged = (
            [t for t in each.state_dict().values() if t.is_floating_point()]
            for each in (net, self.mean)
        )

    def settle(self, task: Task[object]) -> None:
        """Measure the mean network's batch norms afresh: a short run leaves them far behind."""
        batches = (torch.from_numpy(task.batch()[0]).to(self.device) for _ in range(6))
        update_bn(batches, self.mean)

    def step(self, task: Task[object], share: float) -> float:
        ramp = task.recipe.ramp(self.steps, share)
        for group, rate in zip(self._optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * ramp
        pixels, *targets = (torch.from_numpy(array).to(self.device) for array in task.batch())
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._bf16):
            raw = self._net(pixels, *targets * getattr(self._net, "needs_targets", False))
        loss = task.loss(raw.float(), targets)
        if not math.isfinite(value := loss.item()):
            raise CropwalkError("Training diverged: its loss is not a number. Try another --seed.")
        self._optimiser.zero_grad()
        torch.autograd.backward(loss)
        self._optimiser.step()
        torch._foreach_lerp_(self._averaged, self._now, 1 / (1 + self.steps * AVERAGED_SHARE))
        self.steps += 1
        return value


def fit(
    net: nn.Module,
    task: Task[V],
    budget: Budget,
    device: torch.device,
    progress: Progress,
) -> Fit[V]:
    """Train until the budget nearly ends or is interrupted, and return the best network so far."""
    learner = _Learner(net, task.recipe, device)
    history: list[Checkpoint] = []
    losses: list[float] = []
    best: tuple[float, V, nn.Module] | None = None
    start_s, check_s, share = budget.spent_s(), 0.0, 0.0
    checks = list(CHECKS)

    def check() -> tuple[float, V, nn.Module]:
        if task.recipe.settles and learner.steps < SETTLED_STEPS:
            learner.settle(task)
        score, validation = task.validate(partial(running.run, learner.mean))
        history.append(Checkpoint(step=learner.steps, loss=sum(losses) / len(losses), score=score))
        losses.clear()
        return (
            best if best and best[0] > score else (score, validation, copy.deepcopy(learner.mean))
        )

    while share < 1 and not (budget.is_interrupted and learner.steps):
        if checks and share >= checks[0]:
            checks.pop(0)
            before_s = budget.spent_s()
            if check_s * len(history) <= CHECKING_SHARE * (before_s - start_s):
                best = check()
                check_s = budget.spent_s() - before_s
        losses.append(learner.step(task, share))
        if budget.steps:
            share = learner.steps / budget.steps
        else:
            used_s = budget.spent_s() - start_s
            step_s = used_s / max(learner.steps, WARM_UP_STEPS)
            reserve_s = RESERVE_S + min(RESERVE_STEPS * step_s, 5) + step_s + 2.5 * check_s
            share = used_s / max(budget.total_s - reserve_s - start_s, 1e-9)
        progress.update(min(share, 1))
    score, validation, kept = check()
    return Fit(kept.cpu(), score, validation, learner.steps, tuple(history))
