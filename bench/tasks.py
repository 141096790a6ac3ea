"""Flows: the cost of a task, the scheduler against work stealing, and memory budgets."""

import statistics
import subprocess
from pathlib import Path
from typing import Any

from harness import Bench, Contestant, output_of, peak_of, print_heading, print_row, ratio

# The tasks of a Cholesky factorisation of 64 by 64 tiles, which every pattern has in a round.
ROUND = 45_760
PATTERNS = {"independent": "Independent", "chain": "One chain", "pattern": "Cholesky's pattern"}
STARPU_SCHEDULERS = ("lws", "ws", "eager")
GRAPHS = {
    "64 small factorisations and a large one": "uneven",
    "Cholesky, 2048 in tiles of 512": "cholesky --size 2048 --tile 512",
    "Cholesky, 2048 in tiles of 256": "cholesky --size 2048 --tile 256",
    "Cholesky, 1024 in tiles of 64": "cholesky --size 1024 --tile 64",
    "Stencil, 258x258 in 8 strips": "stencil",
}
SPILLING = {"cholesky --size 8192": 128, "matmul --size 8192 --mesh x=1": 128}


def line_of(bench: Bench, words: str) -> list[str | Path]:
    return [bench.command.with_name("tasks"), *words.split(), f"--threads={bench.threads}"]


def ours(bench: Bench, words: str) -> Contestant:
    return lambda n: float(output_of(*line_of(bench, words), f"--repeat={n}")["seconds"])


def peer(program: Path, pattern: str, **environment: str) -> Contestant:
    # A round of StarPU's is slow, and more than a few add nothing.
    most = 3 if "STARPU_SCHED" in environment else 1000
    return lambda n: float(output_of(program, pattern, str(min(n, most)), **environment)["seconds"])


def overhead(bench: Bench) -> None:
    source = Path(__file__).parent / "peers/empty_tasks.c"
    openmp, starpu = bench.folder / "openmp", bench.folder / "starpu"
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "starpu-1.3"], text=True)
    subprocess.run(["cc", "-O2", "-fopenmp", source, "-lm", "-o", openmp], check=True)
    subprocess.run(
        ["cc", "-O2", "-DSTARPU", source, *flags.split(), "-lm", "-o", starpu], check=True
    )

    columns = "ours", "on a `Tiled`", "all queued", "OpenMP", "StarPU"
    print_heading("Empty tasks, in ns each", "Pattern", *columns, "x OpenMP", "x StarPU")
    for pattern, name in PATTERNS.items():
        # StarPU gets its best scheduler, and may leave a core to the thread that submits.
        common = {"STARPU_HOME": str(bench.folder), "STARPU_SILENT": "1"}
        choices = [
            peer(starpu, pattern, **common, STARPU_SCHED=scheduler, STARPU_NCPU=str(workers))
            for scheduler in STARPU_SCHEDULERS
            for workers in {bench.threads, max(bench.threads - 1, 1)}
        ]
        times = bench.race(
            {
                "ours": ours(bench, pattern),
                "on a `Tiled`": ours(bench, f"{pattern} --tiled"),
                "all queued": ours(bench, f"{pattern} --stealing"),
                "OpenMP": peer(openmp, pattern, OMP_NUM_THREADS=str(bench.threads)),
                "StarPU": min(choices, key=lambda choice: choice(2)),
            },
            most_repeats=10,
        )
        costs = (f"{1e9 * statistics.median(times[column]) / ROUND:.0f}" for column in columns)
        speeds = (f"{ratio(times[other], times['ours']):.2f}" for other in columns[-2:])
        print_row(name, *costs, *speeds)


def long_flows(bench: Bench) -> None:
    columns = "ns, 1 million", "ns, 10 million", "MiB, 1 million", "MiB, 10 million"
    print_heading("One long flow in Cholesky's pattern", "Tasks", *columns)
    for name, flags in {"Run as they are spawned": "", "All queued": "--stealing"}.items():
        runs = [peak_of(*line_of(bench, f"pattern {flags} --rounds {n}")) for n in (22, 219)]
        costs = (f"{1e9 * output['seconds'] / output['tasks']:.0f}" for output, _ in runs)
        print_row(name, *costs, *(f"{peak / 2**20:.1f}" for _, peak in runs))


def scheduler(bench: Bench) -> None:
    columns = "ms", "speed / stealing's", "time / lower bound", "the same under stealing"
    print_heading("The learning scheduler against work stealing", "Flow", *columns)
    for name, words in GRAPHS.items():
        both = {"learned": words, "stealing": f"{words} --stealing"}
        times = bench.race(
            {key: ours(bench, value) for key, value in both.items()}, most_repeats=10
        )
        bounds = (
            statistics.median(
                output_of(*line_of(bench, value), "--bound")["over_bound"] for _ in range(5)
            )
            for value in both.values()
        )
        figures = ratio(times["stealing"], times["learned"]), *bounds
        milliseconds = 1e3 * statistics.median(times["learned"])
        print_row(name, f"{milliseconds:.1f}", *(f"{figure:.2f}" for figure in figures))


def textbook(bench: Bench) -> None:
    def library(repeats: int) -> float:
        return float(bench.isoshard("cholesky", "--size=4096", f"--repeat={repeats}")["seconds"])

    print_heading("A user's own Cholesky, float64, 4096x4096", "ms", "speed / `linalg::cholesky`'s")
    times = bench.race({"flow": ours(bench, "cholesky"), "library": library})
    print_row(
        f"{1e3 * statistics.median(times['flow']):.0f}",
        f"{ratio(times['library'], times['flow']):.2f}",
    )


def spilling(bench: Bench) -> None:
    def run(line: str) -> tuple[Any, int]:
        output, peak = peak_of(*bench.line(*line.split()))
        return output.get("runs", [output])[0], peak

    columns = "Budget, MiB", "Peak, MiB", "s", "time / in memory", "MiB written", "MiB read"
    print_heading("Under a memory budget", "Command", *columns)
    for line, budget in SPILLING.items():
        rounds = range(min(bench.rounds, 5))
        pairs = [(run(line)[0], *run(f"{line} --memory {budget}MiB")) for _ in rounds]
        assert all(whole["fingerprint"] == spilled["fingerprint"] for whole, spilled, _ in pairs)
        whole_times = [whole["seconds"] for whole, _, _ in pairs]
        times = [spilled["seconds"] for _, spilled, _ in pairs]
        moved = (pairs[0][1]["spill"][key] for key in ("bytes_written", "bytes_read"))
        print_row(
            f"`{line}`",
            str(budget),
            f"{max(peak for *_, peak in pairs) / 2**20:.0f}",
            f"{statistics.median(times):.2f}",
            f"{ratio(times, whole_times):.2f}",
            *(f"{size / 2**20:.0f}" for size in moved),
        )


GROUPS = {
    "tasks": overhead,
    "long": long_flows,
    "scheduler": scheduler,
    "textbook": textbook,
    "spilling": spilling,
}
