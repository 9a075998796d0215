"""The attempts at one task and variation: which to make next, and which become episodes."""

import itertools
from collections.abc import Callable
from typing import Any

from envwrap.run.collect.attempts import CRASHED, FAILED, KEPT, Attempt, Result
from envwrap.run.collect.folder import Row, Store


class Stream:
    """An attempt starts only if it is needed even when all those under way are kept.

    So the same attempts are made, and the same are kept, in whatever order they finish.
    """

    def __init__(
        self,
        task: str,
        variation: int | None,
        wanted: int,
        limit: int,
        seed_of: Callable[[int], int],
        store: Store | None,
    ) -> None:
        self.task, self.variation, self.wanted, self.store = task, variation, wanted, store
        self._limit, self._seed_of = limit, seed_of
        self._rows: dict[int, Row] = store.rows.get(variation, {}) if store else {}
        self._gaps_end = max(self._rows, default=0)  # an interrupted run may have left some before it
        self._next = self._running = self._settled = 0
        self.kept = sum(row["status"] == KEPT for row in self._rows.values())
        taken = {row["episode"] for row in self._rows.values() if "episode" in row}
        self._free_numbers = (number for number in itertools.count() if number not in taken)

    def is_due(self) -> bool:
        while self._next in self._rows:
            self._next += 1
        needed = self.kept + self._running < self.wanted and self._next < self._limit
        return needed or self._next < self._gaps_end

    def is_over(self) -> bool:
        return not self._running and not self.is_due()

    def start(self) -> Attempt:
        """The attempt that is due."""
        self._next, self._running = self._next + 1, self._running + 1
        return Attempt(self.task, self.variation, self._next - 1, self._seed_of(self._next - 1))

    def finish(self, attempt: Attempt, result: Result) -> None:
        row = {
            "variation": self.variation,
            "attempt": attempt.number,
            "seed": attempt.seed,
            "status": result.status,
        }
        if result.reason:
            row["reason"] = result.reason
        if self.store:
            self.store.add(row, result.files)
        self._rows[attempt.number] = row
        self._running -= 1
        self.kept += result.status == KEPT
        self.settle()

    def settle(self) -> None:
        """Number the kept attempts that no longer wait for an earlier one."""
        while row := self._rows.get(self._settled):
            if row["status"] == KEPT and "episode" not in row:
                row["episode"] = next(self._free_numbers)
                if self.store:
                    self.store.place(row)
            self._settled += 1

    def report(self) -> dict[str, Any]:
        rows = [row for _, row in sorted(self._rows.items())]
        seeds = {
            status: [row["seed"] for row in rows if row["status"] == status]
            for status in (KEPT, FAILED, CRASHED)
        }
        reasons = {row["seed"]: row["reason"] for row in rows if "reason" in row}
        return {
            "task": self.task,
            "variation": self.variation,
            "wanted": self.wanted,
            **seeds,
            "reasons": reasons,
        }
