"""Factorisations and solves, against SciPy's LAPACK and against OpenMP tasks on OpenBLAS tiles."""

import statistics
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl
from harness import Bench, Contestant, output_of, print_heading, print_row, ratio
from products import Matrix, Product
from scipy.linalg import lapack
from scipy.linalg import qr as scipy_qr

SIDE = 4096
PEER_TILES = (256, 512, 1024)
# The limit that LAPACK's own tests put on a scaled residual.
RESIDUAL_LIMIT = 30


def check(error: Matrix, scale: float) -> None:
    """A time counts only for the right answer."""
    residual = np.linalg.norm(error, 1) / (scale * SIDE * np.finfo(np.float64).eps)
    if not residual < RESIDUAL_LIMIT:
        raise RuntimeError(f"a scaled residual is {residual:.3g}")


class Problem:
    """A seeded matrix and one right-hand side, in memory for SciPy and in files for the others."""

    def __init__(self, bench: Bench, *, definite: bool) -> None:
        generator = np.random.default_rng(0)
        a = generator.standard_normal((SIDE, SIDE))
        self.a = a + a.T + 4 * SIDE**0.5 * np.eye(SIDE) if definite else a
        self.b = generator.standard_normal(SIDE)
        self.bench, self.norm = bench, float(np.linalg.norm(self.a, 1))
        np.save(bench.folder / "a.npy", self.a)
        np.save(bench.folder / "b.npy", self.b)

    def ours(self, operation: str) -> tuple[Contestant, list[Matrix]]:
        """The contestant, and the results that each of its turns must repeat."""
        folder = self.bench.folder

        def run(repeats: int, *results: str | Path) -> Any:
            program, files = self.bench.command.with_name("linalg"), ("a.npy", "b.npy")
            flags = f"--threads={self.bench.threads}", f"--repeat={repeats}"
            return output_of(program, operation, *(folder / f for f in files), *flags, *results)

        first = run(1, "--results", folder)

        def best(repeats: int) -> float:
            output = run(repeats)
            assert output["fingerprints"] == first["fingerprints"]
            return float(output["seconds"])

        return best, [np.load(folder / f"{n}.npy") for n in range(len(first["fingerprints"]))]

    def scipy(self, routine: Callable[..., Any], **options: Any) -> Contestant:
        """LAPACK works in place on a column-major copy, and making that is not timed."""
        original = np.asfortranarray(self.a)
        copy = original.copy(order="F")

        def once() -> float:
            copy[...] = original
            start = time.perf_counter()
            *_, status = routine(copy, overwrite_a=True, **options)
            seconds = time.perf_counter() - start
            assert status == 0
            return seconds

        return lambda repeats: min(once() for _ in range(repeats))

    def openmp_tiles(self) -> tuple[str, Contestant]:
        """The C peer at its best tile size, and with its best kernels."""
        program, raw, factor = (self.bench.folder / name for name in ("peer", "a.raw", "l.raw"))
        source = Path(__file__).parent / "peers/cholesky_tiles.c"
        libraries = ["-llapacke", "-lopenblas", "-lm"]
        subprocess.run(["cc", "-O2", "-fopenmp", source, *libraries, "-o", program], check=True)
        self.a.tofile(raw)

        def run(tile: int, kernels: Mapping[str, str], *arguments: str | Path) -> Any:
            threads = {"OMP_NUM_THREADS": str(self.bench.threads), "OPENBLAS_NUM_THREADS": "1"}
            settings = {**threads, "OMP_MAX_TASK_PRIORITY": "2", **kernels}
            return output_of(program, raw, str(SIDE), str(tile), *arguments, **settings)

        # On a processor newer than itself, the system's OpenBLAS falls back to slow kernels.
        pools = threadpoolctl.threadpool_info()
        newest = next(pool["architecture"] for pool in pools if pool["user_api"] == "blas")
        choices = [(t, k) for t in PEER_TILES for k in ({}, {"OPENBLAS_CORETYPE": newest})]
        tile, kernels = min(choices, key=lambda choice: run(*choice, "5")["seconds"])

        name = f"OpenMP tiles of {tile} ({run(tile, kernels, '1', factor)['kernels']})"
        lower = np.fromfile(factor).reshape(SIDE, SIDE)
        check(lower @ lower.T - self.a, self.norm)
        return name, lambda repeats: float(run(tile, kernels, str(repeats))["seconds"])

    def compare(
        self, name: str, flops: float, ours: Contestant, peers: Mapping[str, Contestant]
    ) -> None:
        times = self.bench.race({"ours": ours, **peers})
        seconds = statistics.median(times["ours"])
        for peer in peers:
            figures = f"{1e3 * seconds:.0f}", f"{flops / seconds / 1e9:.0f}"
            print_row(name, *figures, peer, f"{ratio(times[peer], times['ours']):.2f}")


def cholesky(bench: Bench) -> None:
    problem, flops = Problem(bench, definite=True), SIDE**3 / 3
    ours, (lower,) = problem.ours("cholesky")
    check(lower @ lower.T - problem.a, problem.norm)
    name, tiles = problem.openmp_tiles()

    # The product keeps its files apart, and its time is scaled to as many operations.
    (folder := bench.folder / "product").mkdir(exist_ok=True)
    apart = Bench(bench.command, bench.threads, bench.rounds, folder)
    product = Product(apart, (2048, 2048, 2048), "float64")
    multiply = product.ours({"x": 1})
    peers = {
        name: tiles,
        "SciPy `dpotrf`": problem.scipy(lapack.dpotrf, lower=True, clean=False),
        "our product's rate, 2048x2048x2048": lambda n: multiply(n) * flops / product.flops,
    }
    problem.compare("Cholesky", flops, ours, peers)


def lu(problem: Problem) -> None:
    ours, (packed, order) = problem.ours("lu")
    lower, upper = np.tril(packed, -1) + np.eye(SIDE), np.triu(packed)
    check(lower @ upper - problem.a[order], problem.norm)
    problem.compare("LU", 2 * SIDE**3 / 3, ours, {"SciPy `dgetrf`": problem.scipy(lapack.dgetrf)})


def qr(problem: Problem) -> None:
    ours, (r,) = problem.ours("qr-r")
    assert not np.tril(r, -1).any()
    gram = problem.a.T @ problem.a
    check(r.T @ r - gram, float(np.linalg.norm(gram, 1)))
    room, _ = lapack.dgeqrf_lwork(SIDE, SIDE)
    peers = {"SciPy `dgeqrf`": problem.scipy(lapack.dgeqrf, lwork=int(room))}
    problem.compare("QR, without forming Q", 4 * SIDE**3 / 3, ours, peers)

    def economic(a: Matrix, *, overwrite_a: bool) -> tuple[Any, int]:
        return scipy_qr(a, overwrite_a=overwrite_a, mode="economic", check_finite=False), 0

    ours, (q, r) = problem.ours("qr")
    check(q @ r - problem.a, problem.norm)
    check(q.T @ q - np.eye(SIDE), 1)
    problem.compare("QR, with Q", 8 * SIDE**3 / 3, ours, {"SciPy `qr`": problem.scipy(economic)})


def solves(problem: Problem) -> None:
    (plain, results), (mixed, mixed_results) = problem.ours("solve"), problem.ours("solve-mixed")
    for x in results[0], mixed_results[0]:
        check(problem.a @ x - problem.b, problem.norm * float(np.linalg.norm(x, 1)) / SIDE)
    flops, peer = 2 * SIDE**3 / 3, problem.scipy(lapack.dgesv, b=problem.b)
    problem.compare("Solve", flops, plain, {"SciPy `dgesv`": peer})
    problem.compare("Mixed-precision solve", flops, mixed, {"our float64 solve": plain})


def linalg(bench: Bench) -> None:
    columns = "Work", "ms", "GFLOP/s", "Beside", "speed / that one's"
    print_heading(f"Linear algebra, float64, {SIDE}x{SIDE}", *columns)
    cholesky(bench)
    problem = Problem(bench, definite=False)
    lu(problem)
    qr(problem)
    solves(problem)


GROUPS = {"linalg": linalg}
