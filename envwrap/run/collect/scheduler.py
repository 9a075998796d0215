"""The attempts at one task and variation: which to make next, and which become episodes."""

import itertools
from collections.abc import Callable
from typing import Any

from envwrap.run.collect.attempts import CRASHED, FAILED, KEPT, Attempt, AttemptResult
from envwrap.run.collect.folder import CollectionFolder, LedgerEntry


class AttemptScheduler:
    """Decides which attempts at one task and variation are made, and numbers those that are kept.

    An attempt starts only if it is needed even when all those under way are kept. So the same attempts are
    made, and the same are kept, in whatever order they finish. `folder` is None in a dry run.
    """

    def __init__(
        self,
        task: str,
        variation: int | None,
        wanted: int,
        max_attempts: int,
        seed_of: Callable[[int], int],
        folder: CollectionFolder | None,
    ) -> None:
        self.task, self.variation, self.wanted, self.folder = task, variation, wanted, folder
        self._max_attempts, self._seed_of = max_attempts, seed_of
        self._entries: dict[int, LedgerEntry] = folder.entries.get(variation, {}) if folder else {}
        self._last_recorded = max(self._entries, default=0)  # an interrupted run may have left gaps before it
        # The next attempt to start, how many are under way, and the first that may lack its episode number.
        self._next = self._running = self._numbered = 0
        self.kept = sum(entry["status"] == KEPT for entry in self._entries.values())
        taken = {entry["episode"] for entry in self._entries.values() if "episode" in entry}
        self._free_episode_numbers = (number for number in itertools.count() if number not in taken)

    def is_due(self) -> bool:
        """Return whether another attempt should start now."""
        while self._next in self._entries:
            self._next += 1
        needed = self.kept + self._running < self.wanted and self._next < self._max_attempts
        return needed or self._next < self._last_recorded

    def is_over(self) -> bool:
        """Return whether no attempt is under way, and none is due."""
        return not self._running and not self.is_due()

    def start(self) -> Attempt:
        """Return the attempt that is due, and count it as under way."""
        self._next, self._running = self._next + 1, self._running + 1
        return Attempt(self.task, self.variation, self._next - 1, self._seed_of(self._next - 1))

    def finish(self, attempt: Attempt, result: AttemptResult) -> None:
        """Record an attempt's result, and save its files."""
        entry: LedgerEntry = {"variation": self.variation, "attempt": attempt.number, "seed": attempt.seed}
        entry["status"] = result.status
        if result.reason:
            entry["reason"] = result.reason
        if self.folder:
            self.folder.add(entry, result.files)
        self._entries[attempt.number] = entry
        self._running -= 1
        self.kept += result.status == KEPT
        self.number_episodes()

    def number_episodes(self) -> None:
        """Number and publish the kept attempts that no longer wait for an earlier attempt."""
        while entry := self._entries.get(self._numbered):
            if entry["status"] == KEPT and "episode" not in entry:
                entry["episode"] = next(self._free_episode_numbers)
                if self.folder:
                    self.folder.publish(entry)
            self._numbered += 1

    def report(self) -> dict[str, Any]:
        """Return this task and variation's entry in `collect`'s report."""
        report: dict[str, Any] = {"task": self.task, "variation": self.variation, "wanted": self.wanted}
        report |= {KEPT: [], FAILED: [], CRASHED: [], "reasons": {}}
        for _, entry in sorted(self._entries.items()):
            report[entry["status"]].append(entry["seed"])
            if "reason" in entry:
                report["reasons"][entry["seed"]] = entry["reason"]
        return report
