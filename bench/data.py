"""Tables, graphs and streams, each at one size and at ten times that."""

import statistics
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet
from harness import Bench, Contestant, output_of, peak_of, print_heading, print_row, ratio

ROWS = 10_000_000
# Not a power of two, which would suit our tree of sums.
ROW_GROUP = 1_000_000
MIB = 2**20

Line = list[str | Path]


def write(path: Path, rows: int, columns: Callable[[Any], dict[str, Any]]) -> Path:
    """A Parquet file as PyArrow writes it by default, with the `columns` of each row group."""
    rng = np.random.default_rng(0)
    first = pyarrow.table(columns(rng))
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for _ in range(rows // ROW_GROUP - 1):
            writer.write_table(pyarrow.table(columns(rng)))
    return path


def lines(bench: Bench, work: str, file: Path, *peers: str) -> dict[str, Line]:
    script, threads = Path(__file__).parent / "peers/tables.py", f"--threads={bench.threads}"
    theirs: dict[str, Line] = {p: [sys.executable, script, p, file, threads] for p in peers}
    return {"ours": [bench.command.with_name("data"), work, file, threads], **theirs}


def race(bench: Bench, contestants: Mapping[str, Line]) -> dict[str, list[float]]:
    """Check that all agree, and then time them."""
    results = []
    for line in contestants.values():
        output_of(*line, "--result", bench.folder / "result.npy")
        result = np.load(bench.folder / "result.npy")
        results.append(result[np.argsort(result[:, 0])] if result.ndim == 2 else result)
        np.testing.assert_allclose(results[-1], results[0], rtol=1e-9)

    def contestant(line: Line) -> Contestant:
        return lambda repeats: float(output_of(*line, f"--repeat={repeats}")["seconds"])

    return bench.race({name: contestant(line) for name, line in contestants.items()}, 3)


def sizes(contestants: Mapping[str, Line]) -> dict[str, tuple[float, float, float]]:
    """Each one's best time of three, its time for building, and its peak in MiB."""
    runs = {name: peak_of(*line, "--repeat=3") for name, line in contestants.items()}
    return {n: (it["seconds"], it["building"], peak / MIB) for n, (it, peak) in runs.items()}


def print_growth(rows: list[tuple[str, Any, Any]]) -> None:
    columns = "s", "s at ten times", "growth", "MiB", "MiB at ten times", "growth"
    print_heading("At ten times the size", "Work", *columns)
    for label, small, large in rows:
        for name in small:
            (s, _, mib), (s10, _, mib10) = small[name], large[name]
            times = f"{s:.2f}", f"{s10:.2f}", f"{s10 / s:.1f}"
            print_row(
                f"{label}, {name}", *times, f"{mib:.0f}", f"{mib10:.0f}", f"{mib10 / mib:.1f}"
            )


def tables(bench: Bench) -> None:
    print_heading("Sum and mean by group", "Groups", "ms", "Dask", "Polars", "x Dask", "x Polars")
    growth = []
    for groups in 100, 100_000:

        def at(rows: int, groups: int = groups) -> dict[str, Line]:
            def columns(rng: Any) -> dict[str, Any]:
                return {"key": rng.integers(groups, size=ROW_GROUP), "x": rng.random(ROW_GROUP)}

            file = write(bench.folder / "table.parquet", rows, columns)
            return lines(bench, "groups", file, "dask", "polars")

        contestants = at(ROWS)
        times = race(bench, contestants)
        medians = (f"{1e3 * statistics.median(each):.0f}" for each in times.values())
        speeds = (f"{ratio(times[peer], times['ours']):.2f}" for peer in ("dask", "polars"))
        print_row(f"{groups:,}", *medians, *speeds)
        growth.append((f"{groups:,} groups", sizes(contestants), sizes(at(10 * ROWS))))
    print_growth(growth)


def graphs(bench: Bench) -> None:
    def at(edges: int, has_weights: bool) -> dict[str, Line]:
        vertices, targets = edges // 10, iter(range(0, edges, ROW_GROUP))

        def columns(rng: Any) -> dict[str, Any]:
            # The first edges end at each vertex in turn, so that the ids have no gaps.
            first = next(targets)
            target = rng.integers(vertices, size=ROW_GROUP)
            return {
                "source": rng.integers(vertices * 19 // 20, size=ROW_GROUP),
                "target": first + rng.permutation(ROW_GROUP) if first < vertices else target,
            } | ({"weight": rng.random(ROW_GROUP)} if has_weights else {})

        file = write(bench.folder / "edges.parquet", edges, columns)
        return lines(bench, "pagerank", file, "scipy")

    columns = "ms", "SciPy", "x SciPy", "Building, s", "SciPy's"
    print_heading("20 iterations of PageRank", "Edges", *columns)
    for has_weights in True, False:
        contestants = at(ROWS, has_weights)
        times, small = race(bench, contestants), sizes(contestants)
        medians = (f"{1e3 * statistics.median(each):.0f}" for each in times.values())
        speed = f"{ratio(times['scipy'], times['ours']):.2f}"
        building = (f"{seconds:.1f}" for _, seconds, _ in small.values())
        print_row("Weighted" if has_weights else "Plain", *medians, speed, *building)
    large = sizes(at(10 * ROWS, False))
    print_growth([("PageRank", small, large)])
    print("\nBuilding at ten times, s:", {name: round(it[1], 1) for name, it in large.items()})


def streams(bench: Bench) -> None:
    columns = "Million items/s", "At ten times", "MiB", "MiB at ten times"
    print_heading("Three stages", "Middle stage", *columns)
    for label, flags in {"One thread": [], "Two workers, in order": ["--workers=2"]}.items():
        rates, peaks = [], []
        for items, rounds in (ROWS, bench.rounds), (10 * ROWS, 1):
            line: Line = [bench.command.with_name("data"), "stream", str(items), *flags]
            runs = [peak_of(*line) for _ in range(rounds)]
            rates.append(statistics.median(items / run["seconds"] for run, _ in runs))
            peaks.append(max(peak for _, peak in runs))
        print_row(label, *(f"{r / 1e6:.1f}" for r in rates), *(f"{p / MIB:.1f}" for p in peaks))


GROUPS = {"tables": tables, "graphs": graphs, "streams": streams}
