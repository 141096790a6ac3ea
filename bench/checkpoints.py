"""Affine maps and checkpoints, beside DeepSpeed and beside a plain copy."""

import json
import os
import resource
import shutil
import statistics
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import Bench, Contestant, output_of, peak_of, print_heading, print_row, ratio

ROOT = Path(__file__).parent.parent
RANKS, ROWS = 8, 64
MIB = 1 << 20
# Python's converters take a hundred times as long as the rest, so they get few rounds.
PEER_ROUNDS = 3

Json = dict[str, Any]


def piece(shape: list[int], source: list[Any], dest: list[Any], rank: int) -> Json:
    return {"shape": shape, "source": source, "dest": dest, "locations": [rank]}


def interleaved(columns: int) -> Json:
    """Each rank holds every eighth column, as one piece for each."""
    wide = RANKS * columns
    ranks = {
        rank: {
            "shard_shape": [ROWS, columns],
            "pieces": [
                piece([ROWS, 1], [RANKS * at + rank, [wide, 1]], [at, [columns, 1]], rank)
                for at in range(columns)
            ],
        }
        for rank in range(RANKS)
    }
    return {"logical_shape": [ROWS, wide], "ranks": ranks}


def overlapping(columns: int) -> Json:
    """The same, with the very last piece moved onto its neighbour."""
    wrong = interleaved(columns)
    wrong["ranks"][RANKS - 1]["pieces"][-1]["dest"][0] -= 1
    return wrong


def crossed(columns: int) -> Json:
    """As many pieces on one rank: columns in its left half, and rows in its right."""
    half = RANKS * columns // 2
    boxes = [([half, 1], at) for at in range(half)]
    boxes += [([1, half], 2 * half * at + half) for at in range(half)]
    strides = [2 * half, 1]
    pieces = [piece(shape, [start, strides], [start, strides], 0) for shape, start in boxes]
    shape = [half, 2 * half]
    return {"logical_shape": shape, "ranks": {0: {"shard_shape": shape, "pieces": pieces}}}


def validation(bench: Bench, path: Path, is_valid: bool) -> Contestant:
    def once() -> float:
        process = subprocess.run(bench.line("map", "check", path), capture_output=True)
        report = json.loads(process.stdout)
        assert report["valid"] == is_valid, report
        return float(report["seconds"])

    return lambda repeats: min(once() for _ in range(repeats))


def peer_validation(path: Path) -> Contestant:
    peer = ROOT / "bench/peers/validate_map.py"
    return lambda repeats: float(output_of(sys.executable, peer, path, str(repeats)))


def maps(bench: Bench) -> None:
    cases = {
        "Interleaved columns": (interleaved, True),
        "The same with one overlap": (overlapping, False),
        "Columns beside rows": (crossed, True),
    }
    columns = "ms, 16,384 pieces", "DeepSpeed's", "x DeepSpeed", "time at ten times the pieces"
    print_heading("Validating a map", "Map", *columns)
    for name, (make, is_valid) in cases.items():
        small, large = bench.folder / "small.json", bench.folder / "large.json"
        for path, count in ((small, 2048), (large, 20480)):
            path.write_text(json.dumps({"version": 1, "params": {"^weight$": make(count)}}))
        contestants = {
            "small": validation(bench, small, is_valid),
            "large": validation(bench, large, is_valid),
        }
        # DeepSpeed compares all pairs on the other two, which takes minutes.
        if make is interleaved:
            contestants["peer"] = peer_validation(small)
        times = bench.race(contestants, most_repeats=3)
        beside = ["", ""]
        if peer_times := times.get("peer"):
            speed = ratio(peer_times, times["small"])
            beside = [f"{1e3 * statistics.median(peer_times):.0f}", f"{speed:.0f}"]
        growth = ratio(times["large"], times["small"])
        print_row(name, f"{1e3 * statistics.median(times['small']):.2f}", *beside, f"{growth:.1f}")


def files_in(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(it for it in path.rglob("*") if it.is_file())


def remove(path: Path) -> None:
    """Remove an output, and wait until the disk has nothing left to do."""
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    os.sync()


def seconds_to_make(output: Path, make: Callable[[], object]) -> float:
    remove(output)
    start = time.perf_counter()
    make()
    return time.perf_counter() - start


def copy_and_sync(source: Path, target: Path, size: int, in_kernel: bool) -> None:
    """Copy `size` bytes of the files in `source`, as `cp` does or as `dd` does, and sync them."""
    buffer = memoryview(bytearray(MIB))
    with target.open("wb", buffering=0) as output:
        while size:
            for path in files_in(source):
                with path.open("rb", buffering=0) as file:
                    while count := (
                        os.copy_file_range(file.fileno(), output.fileno(), size)
                        if in_kernel
                        else output.write(buffer[: file.readinto(buffer[:size])])
                    ):
                        size -= count
        os.fsync(output.fileno())


def conversion(bench: Bench, name: str, words: list[str | Path], peer: list[str | Path]) -> None:
    """Time a command whose second and third words are its source and its output."""
    source, output = Path(words[1]), Path(words[2])
    remove(output)
    _, peak = peak_of(*bench.line(*words))
    size = sum(path.stat().st_size for path in files_in(output))
    bench.isoshard("diff", source, output, *([] if words[0] == "reshard" else ["--weights-only"]))
    works: dict[str, Callable[[], object]] = {
        "ours": lambda: bench.isoshard(*words),
        "cp": lambda: copy_and_sync(source, output, size, in_kernel=True),
        "dd": lambda: copy_and_sync(source, output, size, in_kernel=False),
    }
    times: dict[str, list[float]] = {name: [] for name in works}
    for number in range(bench.rounds):
        for turn in range(len(works)):
            who = list(works)[(number + turn) % len(works)]
            times[who].append(seconds_to_make(output, works[who]))
    copy = min(times["cp"], times["dd"], key=statistics.median)

    peaks: list[int] = []
    line = [sys.executable, "-m", *peer]
    peer_times = [
        seconds_to_make(output, lambda: peaks.append(peak_of(*line, is_silent=True)[1]))
        for _ in range(PEER_ROUNDS)
    ]
    remove(output)
    ours, theirs = statistics.median(times["ours"]), statistics.median(peer_times)
    print_row(
        name,
        f"{size / MIB:.0f}",
        f"{ours:.2f}",
        f"{ratio(times['ours'], copy):.2f}",
        f"{peak / MIB:.0f}",
        f"`{str(peer[0]).rpartition('.')[2]}`: {theirs:.1f} s, {max(peaks) / MIB:.0f} MiB",
    )


def large_file(path: Path) -> None:
    """A safetensors file of one tensor of 4.5 GiB."""
    shape, row = [4608, MIB // 4], os.urandom(MIB)
    slot = {"dtype": "F32", "shape": shape, "data_offsets": [0, shape[0] * MIB]}
    header = json.dumps({"weight": slot}).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for number in range(shape[0]):
            file.write(struct.pack("<Q", number) + row[8:])


def footprint(bench: Bench, name: str, *words: str | Path) -> None:
    """Measure a command with little memory and few open files, and check its output."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    start = time.perf_counter()
    _, peak = peak_of(*bench.line(*words, "--memory", "16MiB"))
    seconds = time.perf_counter() - start
    bench.isoshard("diff", words[1], words[2])
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    print_row(name, f"{seconds:.1f}", f"{peak / MIB:.0f}")


def checkpoints(bench: Bench) -> None:
    generator = ROOT / "tests/data/generate_checkpoints"
    # DeepSpeed builds an operator with the `ninja` that was installed beside it.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        [sys.executable, generator, "1", bench.folder, "gpt2"], check=True, capture_output=True
    )
    source, output = bench.folder / "gpt2_zero3/ckpt", bench.folder / "output"
    tag = source / (source / "latest").read_text()

    columns = "MiB written", "s", "time / a copy's", "peak MiB", "DeepSpeed"
    print_heading("GPT-2 in ZeRO-3 on 4 ranks", "To", *columns)
    conversion(
        bench,
        "safetensors",
        ["convert", source, output, "--to", "safetensors"],
        ["deepspeed.utils.zero_to_fp32", source, output, "--safe_serialization"],
    )
    conversion(
        bench,
        "6 ranks, with its optimizer",
        ["reshard", source, output, "--ranks", "6"],
        ["deepspeed.checkpoint.ds_to_universal", "--input_folder", tag, "--output_folder", output],
    )

    print_heading("With `--memory 16MiB` and 256 open files", "Conversion", "s", "peak MiB")
    many, large = bench.folder / "many", bench.folder / "large.safetensors"
    footprint(bench, "GPT-2 from 4 ranks to 1,024", "reshard", source, many, "--ranks", "1024")
    footprint(bench, "From those to 6", "reshard", many, output, "--ranks", "6")
    remove(many)
    remove(output)
    words = "convert", source, many, "--to=dcp", "--ranks=1024"
    footprint(bench, "GPT-2 to DCP on 1,024 ranks", *words)
    footprint(bench, "From those to 6", "reshard", many, output, "--ranks", "6")
    remove(many)
    remove(output)
    large_file(large)
    footprint(bench, "4.5 GiB in one tensor to `torch`", "convert", large, output, "--to=torch")
    remove(large)
    footprint(bench, "And back", "convert", output, large, "--to=safetensors")


GROUPS = {"maps": maps, "checkpoints": checkpoints}
