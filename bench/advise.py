"""Layouts that `advise` chooses, against the best that timing all of them finds."""

import statistics
from dataclasses import dataclass

import numpy as np
from harness import Bench, Contestant, print_heading, print_row, ratio

# One quick run of every layout picks this many, to race the first choice and the slowest.
FINALISTS = 3


@dataclass(frozen=True)
class Contraction:
    name: str
    subscripts: str
    shapes: str
    mesh: str
    dtype: str = "float32"


CONTRACTIONS = [
    Contraction("square", "ij,jk->ik", "768,768 768,768", "x=4,y=2"),
    Contraction("uneven", "ij,jk->ik", "500,1001 1001,517", "x=2,y=3", "float64"),
    Contraction("long sum", "ij,jk->ik", "64,65536 65536,64", "x=4"),
    Contraction("short sum", "ij,jk->ik", "2048,16 16,2048", "x=3"),
    Contraction("few rows", "ij,jk->ik", "4,2048 2048,2048", "x=8"),
    Contraction("matrix by vector", "ij,j->i", "2048,2048 2048", "x=2,y=2"),
    Contraction("batch of 6", "bij,bjk->bik", "6,384,384 6,384,384", "x=4"),
    Contraction("attention scores", "bhqd,bhkd->bhqk", "2,12,384,64 2,12,384,64", "x=5"),
    Contraction("weight gradient", "bsd,bsh->dh", "8,128,512 8,128,768", "x=4"),
    Contraction("chain", "ij,jk,kl->il", "256,1024 1024,2048 2048,128", "x=4"),
]


def judge(bench: Bench, contraction: Contraction) -> float:
    """Print one row, and return the first choice's time as a multiple of the best layout's."""
    generator = np.random.default_rng(0)
    shapes = contraction.shapes.split()
    files = [bench.folder / f"{number}.npy" for number in range(len(shapes))]
    for file, shape in zip(files, shapes, strict=True):
        sizes = [int(size) for size in shape.split(",")]
        np.save(file, generator.standard_normal(sizes).astype(contraction.dtype))
    common = [contraction.subscripts, "--mesh", contraction.mesh, "--isolated"]
    described = [f"--shape={shape}" for shape in shapes]
    layouts = bench.isoshard("advise", *common, *described, "--dtype", contraction.dtype)["layouts"]
    fingerprints = set()

    def contestant(place: int) -> Contestant:
        specs = [f"--spec={spec}" for spec in layouts[place]["specs"]]

        def best(repeats: int) -> float:
            output = bench.isoshard("einsum", *common, *files, *specs, "--repeat", str(repeats))
            fingerprints.add(output["fingerprint"])
            assert output["bytes_moved"] == layouts[place]["bytes_moved"] and len(fingerprints) == 1
            return float(output["seconds"])

        return best

    order = sorted(range(len(layouts)), key=lambda place: contestant(place)(3))
    places = sorted({0, *order[:FINALISTS], order[-1], len(layouts) - 1})
    times = bench.race({str(place): contestant(place) for place in places}, most_repeats=20)
    regret = max(ratio(times["0"], other) for other in times.values())
    spread = max(ratio(slow, quick) for slow in times.values() for quick in times.values())
    milliseconds = 1e3 * layouts[0]["estimated_seconds"], 1e3 * statistics.median(times["0"])
    print_row(
        f"{contraction.name}, `{contraction.subscripts}`, {contraction.mesh}",
        str(len(layouts)),
        f"`{', '.join(layouts[0]['specs'])}`",
        *(f"{value:.2f}" for value in (*milliseconds, spread, regret)),
    )
    return regret


def advise(bench: Bench) -> None:
    columns = "Layouts", "First choice", "Estimated ms", "ms", "worst / best", "first / best"
    print_heading("`advise` in isolated mode", "Contraction", *columns)
    regret = max(judge(bench, contraction) for contraction in CONTRACTIONS)
    print_row("**highest**", *("" for _ in columns[1:]), f"**{regret:.2f}**")


GROUPS = {"advise": advise}
