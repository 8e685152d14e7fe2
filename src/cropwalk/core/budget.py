"""A training run's budget, in seconds or in steps."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Budget:
    """With `steps`, the clock is never read, so a run repeats exactly."""

    def __init__(self, minutes: float, steps: int | None = None) -> None:
        self.steps = steps
        self.total_s = minutes * 60
        self._start = 0.0 if steps else time.monotonic()

    def spent_s(self) -> float:
        return 0.0 if self.steps else time.monotonic() - self._start

    def spent_share(self) -> float:
        return self.spent_s() / self.total_s

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave what happens inside out of the count."""
        before = self.spent_s()
        yield
        self._start += self.spent_s() - before
