"""Timing contestants in turns, and printing how they compare."""

import json
import os
import statistics
import subprocess
import sys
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

# A child's peak starts from its parent's size, so the parent has to be a bare interpreter.
# It prints in one write, since the lines of several ranks would mix.
LAUNCHER = """
import os, sys
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
os.write(1, b'%d\\n' % usage.ru_maxrss)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Bench:
    """What every group of rows needs."""

    command: Path
    threads: int
    rounds: int
    folder: Path

    def line(self, *arguments: str | Path) -> list[str | Path]:
        """The command with these arguments, for JSON output."""
        return [self.command, *arguments, "--json", "--threads", str(self.threads)]

    def isoshard(self, *arguments: str | Path) -> Any:
        return output_of(*self.line(*arguments))

    def race(
        self, contestants: Mapping[str, Contestant], most_repeats: int = 1000
    ) -> dict[str, list[float]]:
        """Give each contestant a turn in each round, all with the same number of repeats."""
        fastest = min(contestant(2) for contestant in contestants.values())
        repeats = min(max(3, round(TURN_SECONDS / fastest)), most_repeats)
        names = list(contestants)
        times: dict[str, list[float]] = {name: [] for name in names}
        for number in range(self.rounds):
            first = number % len(names)
            for name in names[first:] + names[:first]:
                time.sleep(PAUSE_SECONDS)
                times[name].append(contestants[name](repeats))
        return times


def output_of(*line: str | Path, **environment: str) -> Any:
    """Run a program, and return the JSON that it prints."""
    process = subprocess.run(line, check=True, stdout=subprocess.PIPE, env=os.environ | environment)
    return json.loads(process.stdout)


def peak_of(*line: str | Path, is_silent: bool = False) -> tuple[Any, int]:
    """The same, with the program's peak resident bytes. A silent program's output is ignored."""
    launcher = [sys.executable, "-S", "-c", LAUNCHER, *line]
    printed = subprocess.check_output(launcher, stderr=subprocess.DEVNULL if is_silent else None)
    *output, peak = printed.splitlines()
    return None if is_silent else json.loads(output[0]), int(peak) * 1024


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
