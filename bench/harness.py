"""Timing contestants in turns, and printing how they compare."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Runs a piece of work that many times, and returns the best time in seconds.
Contestant = Callable[[int], float]

# Thread pools spin for a while after their last job, which would slow whoever goes next.
PAUSE_SECONDS = 0.15
TURN_SECONDS = 0.2


@dataclass(frozen=True)
class Bench:
    """What every group of rows needs."""

    command: Path
    threads: int
    rounds: int
    folder: Path

    def isoshard(self, *arguments: str | Path) -> tuple[Any, int]:
        """Run the command, and return its JSON output and its peak resident bytes."""
        line = [self.command, *arguments, "--json", "--threads", str(self.threads)]
        with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise RuntimeError(f"{line} failed: {output!r}")
        return json.loads(output), usage.ru_maxrss * 1024

    def race(self, contestants: Mapping[str, Contestant]) -> dict[str, list[float]]:
        """Give each contestant a turn in each round, all with the same number of repeats."""
        fastest = min(contestant(2) for contestant in contestants.values())
        repeats = min(max(3, round(TURN_SECONDS / fastest)), 1000)
        names = list(contestants)
        times: dict[str, list[float]] = {name: [] for name in names}
        for number in range(self.rounds):
            first = number % len(names)
            for name in names[first:] + names[:first]:
                time.sleep(PAUSE_SECONDS)
                times[name].append(contestants[name](repeats))
        return times


def timed(work: Callable[[], object]) -> Contestant:
    """A contestant that calls `work` in this process."""

    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return lambda repeats: min(once() for _ in range(repeats))


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> float:
    """The median of the ratios within each round, in which a slow spell of the machine cancels."""
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*("---" for _ in columns))
