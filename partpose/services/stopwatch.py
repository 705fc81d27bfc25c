"""Stage timings."""

import time


class Stopwatch:
    def __init__(self) -> None:
        self.timings_ms: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Charge the time since the last lap to a stage."""
        now = time.perf_counter()
        self.timings_ms[stage] = round(self.timings_ms.get(stage, 0) + (now - self._last) * 1000, 2)
        self._last = now
