"""Ranks of one thread under MPI, beside as many threads in one process, and beside MPI's own."""

import itertools
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from harness import LAUNCHER, Bench, Contestant, output_of, peak_of, print_heading, print_row, ratio

Line = list[str | Path]

SIDE = 4096
PRODUCTS = {
    "rows split": ("x,None", "None,None"),
    "rows of both split": ("x,None", "x,None"),
    "contracted axis split": ("None,x", "x,None"),
}
BLOCKS = 32, 48, 64, 96, 128, 192, 256
SUM_BYTES = 64 << 20
# All that Open MPI 4.1 has for an all-reduce.
ALGORITHMS = "123456"
# On four ranks, with the operands and the result all split.
LARGE = {"x=4": ("x,None", "x,None"), "x=2,y=2": ("x,y", "x,y")}


def mpirun(ranks: int, *line: str | Path) -> Line:
    """Ranks get a core each. Only measurements of memory have more ranks than cores."""
    fits = ranks <= len(os.sched_getaffinity(0))
    binding = ["--bind-to", "core"] if fits else ["--oversubscribe", "--bind-to", "none"]
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    transport = ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
    loopback = ["--mca", "oob_tcp_if_include", "lo"]
    return ["mpirun", *as_root, *binding, *transport, *loopback, "-n", str(ranks), *line]


def on_ranks(bench: Bench, *words: str) -> Line:
    return mpirun(bench.threads, bench.command, *words, "--json", "--threads=1")


def run_of(output: Any) -> Any:
    return output["runs"][0] if "runs" in output else output


def contestant(line: Line) -> Contestant:
    return lambda repeats: float(run_of(output_of(*line, f"--repeat={repeats}"))["seconds"])


def compiled(bench: Bench, name: str, *libraries: str) -> Path:
    source, program = Path(__file__).parent / f"peers/{name}.c", bench.folder / name
    subprocess.run(["mpicc", "-O2", source, *libraries, "-lm", "-o", program], check=True)
    return program


def best_pdpotrf(bench: Bench) -> tuple[Contestant, str]:
    """ScaLAPACK with its best block, grid and triangle, and a description of those."""
    program = compiled(bench, "pdpotrf", "-lscalapack-openmpi", "-l:libopenblas.so.0")

    def run(choice: tuple[int, int, str], repeats: int) -> Any:
        line = mpirun(bench.threads, program, str(SIDE), *map(str, choice), str(repeats))
        return output_of(*line, OPENBLAS_NUM_THREADS="1")

    rows = [rows for rows in range(1, bench.threads + 1) if bench.threads % rows == 0]
    best = min(itertools.product(BLOCKS, rows, "LU"), key=lambda choice: run(choice, 2)["seconds"])
    block, grid, triangle = best
    words = f"blocks of {block}, a {grid}x{bench.threads // grid} grid, triangle {triangle}"
    kernels = run(best, 1)["kernels"]
    return lambda repeats: float(run(best, repeats)["seconds"]), f"{words}, {kernels} kernels"


def milliseconds(times: list[float]) -> str:
    return f"{1e3 * statistics.median(times):.1f}"


def speed(bench: Bench) -> None:
    mesh, size = f"--mesh=x={bench.threads}", f"--size={SIDE}"
    jobs = {
        f"{SIDE}³ f32 product, {name}": ["matmul", size, mesh, f"--lhs={lhs}", f"--rhs={rhs}"]
        for name, (lhs, rhs) in PRODUCTS.items()
    } | {f"f64 Cholesky, n = {SIDE}": ["cholesky", size, mesh]}
    pdpotrf, choice = best_pdpotrf(bench)
    columns = "ms on ranks", "ms on threads", "x threads", "x `pdpotrf`"
    print_heading(f"{bench.threads} ranks of one thread", "Work", *columns)
    for name, words in jobs.items():
        # The process has its best layout, which is one device.
        lines = {"ranks": on_ranks(bench, *words), "threads": bench.line(*words[:2], "--mesh=x=1")}
        assert len({run_of(output_of(*line))["fingerprint"] for line in lines.values()}) == 1
        contestants = {key: contestant(line) for key, line in lines.items()}
        times = bench.race(contestants | ({"peer": pdpotrf} if words[0] == "cholesky" else {}))
        speeds = [
            f"{ratio(times[other], times['ranks']):.2f}" if other in times else ""
            for other in ("threads", "peer")
        ]
        print_row(name, milliseconds(times["ranks"]), milliseconds(times["threads"]), *speeds)
    print(f"\n`pdpotrf` did best with {choice}.")


def summing(bench: Bench) -> None:
    line = mpirun(bench.threads, compiled(bench, "allreduce"), str(SUM_BYTES))

    def peer(**settings: str) -> Contestant:
        return lambda repeats: float(output_of(*line, str(repeats), **settings)["seconds"])

    choices = [
        peer(OMPI_MCA_coll_tuned_use_dynamic_rules="1", OMPI_MCA_coll_tuned_allreduce_algorithm=n)
        for n in ALGORITHMS
    ]
    ours = mpirun(bench.threads, bench.command.with_name("ranks"), str(SUM_BYTES), "--threads=1")
    best = min(choices, key=lambda choice: choice(5))
    times = bench.race({"ours": contestant(ours), "as it comes": peer(), "at its best": best})
    columns = "ms", "its ms", "time / its"
    print_heading(f"Summing {SUM_BYTES >> 20} MiB over the ranks", "`MPI_Allreduce`", *columns)
    for name in list(times)[1:]:
        figure = f"{ratio(times['ours'], times[name]):.2f}"
        print_row(name, milliseconds(times["ours"]), milliseconds(times[name]), figure)


def memory(bench: Bench) -> None:
    columns = "MiB, largest rank", "MiB, one process", "ratio"
    print_heading("Peak memory in an 8192³ product on 4 ranks", "Mesh", "Operands", *columns)
    words = ["matmul", "--size=8192", "--json", "--threads=1"]
    alone, peak = peak_of(bench.command, *words, "--mesh=x=1")
    for mesh, (lhs, rhs) in LARGE.items():
        layout = f"--mesh={mesh}", f"--lhs={lhs}", f"--rhs={rhs}"
        line = mpirun(4, sys.executable, "-S", "-c", LAUNCHER, bench.command, *words, *layout)
        lines = subprocess.check_output(line, text=True).splitlines()
        [output] = (json.loads(line) for line in lines if line.startswith("{"))
        assert run_of(output)["fingerprint"] == run_of(alone)["fingerprint"]
        most = 1024 * max(int(line) for line in lines if line.isdigit())
        cells = (f"{size / 2**20:.0f}" for size in (most, peak))
        print_row(f"`{mesh}`", f"`{lhs}` by `{rhs}`", *cells, f"{most / peak:.2f}")


def ranks(bench: Bench) -> None:
    speed(bench)
    summing(bench)
    memory(bench)


GROUPS = {"ranks": ranks}
