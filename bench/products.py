"""Matrix products: on one device against OpenBLAS and JAX, and on meshes against one device."""

import statistics
from typing import Any

import jax
import numpy as np
import numpy.typing as npt
from harness import Bench, Contestant, peak_of, print_heading, print_row, ratio, timed
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Matrix = npt.NDArray[Any]
Spec = tuple[str | None, ...]

HEADLINE_SHAPES = [
    (512, 512, 512),
    (1024, 1024, 1024),
    (2048, 2048, 2048),
    (128, 768, 3072),
    (128, 3072, 768),
]
# With the memory order of each operand: C is row-major and F column-major.
OTHER_SHAPES = [
    ((1024, 1024, 1024), "CF"),
    ((1024, 1024, 1024), "FC"),
    ((1, 4096, 4096), "CC"),
    ((4096, 4096, 1), "CC"),
    ((4, 4096, 4096), "CC"),
    ((64, 262144, 64), "CC"),
    ((128, 128, 128), "CC"),
]
LAYOUTS: dict[str, tuple[dict[str, int], Spec, Spec]] = {
    "rows by columns, 4x2": ({"x": 4, "y": 2}, ("x", None), (None, "y")),
    "both tiled, 4x2": ({"x": 4, "y": 2}, ("x", "y"), ("x", "y")),
    **{f"contracted axis in {n}": ({"x": n}, (None, "x"), ("x", None)) for n in (2, 3, 4)},
}


class Product:
    """Two seeded matrices, in memory for the peers and in files for the command."""

    def __init__(
        self, bench: Bench, shape: tuple[int, int, int], dtype: str, orders: str = "CC"
    ) -> None:
        def matrix(rows: int, columns: int, order: str) -> Matrix:
            values = generator.standard_normal((rows, columns)).astype(dtype)
            return np.asfortranarray(values) if order == "F" else values

        generator = np.random.default_rng(0)
        m, k, n = shape
        self.bench, self.flops = bench, 2 * m * k * n
        self.a, self.b = matrix(m, k, orders[0]), matrix(k, n, orders[1])
        self.files = [bench.folder / "a.npy", bench.folder / "b.npy"]
        np.save(self.files[0], self.a)
        np.save(self.files[1], self.b)

        # A time counts only for the right answer, and under every layout for the same one.
        result = bench.folder / "c.npy"
        output = bench.isoshard("matmul", *self.files, "--mesh", "x=1", "-o", result)
        self.fingerprint = output["runs"][0]["fingerprint"]
        tolerance = 100 * np.finfo(dtype).eps * k**0.5
        np.testing.assert_allclose(np.load(result), self.a @ self.b, rtol=0, atol=tolerance)

    def ours(self, sizes: dict[str, int], lhs: Spec = (), rhs: Spec = ()) -> Contestant:
        mesh = ",".join(f"{axis}={size}" for axis, size in sizes.items())
        layout = ["--mesh", mesh, "--lhs", f"P{lhs}", "--rhs", f"P{rhs}"]

        def best(repeats: int) -> float:
            output = self.bench.isoshard("matmul", *self.files, *layout, "--repeat", str(repeats))
            (run,) = output["runs"]
            assert run["fingerprint"] == self.fingerprint
            return float(run["seconds"])

        return best

    def openblas(self) -> Contestant:
        out = self.a @ self.b
        return timed(lambda: np.matmul(self.a, self.b, out=out))

    def jax(self, sizes: dict[str, int], lhs: Spec = (), rhs: Spec = ()) -> Contestant:
        count = int(np.prod(list(sizes.values())))
        mesh = Mesh(np.array(jax.devices()[:count]).reshape(*sizes.values()), tuple(sizes))
        # JAX refuses uneven shards, so it gets the one zero term that 2048 lacks to divide by 3.
        spare = -len(self.b) % count
        a, b = np.pad(self.a, ((0, 0), (0, spare))), np.pad(self.b, ((0, spare), (0, 0)))
        operands = [
            jax.device_put(matrix, NamedSharding(mesh, PartitionSpec(*spec)))
            for matrix, spec in ((a, lhs), (b, rhs))
        ]
        product = jax.jit(jax.numpy.dot)
        assert product(*operands).dtype == self.a.dtype
        return timed(lambda: product(*operands).block_until_ready())


def against_peers(product: Product, name: str) -> tuple[float, float]:
    """Print one row, and return our speed as a multiple of OpenBLAS's and of JAX's."""
    one = {"x": 1}
    times = product.bench.race(
        {"ours": product.ours(one), "openblas": product.openblas(), "jax": product.jax(one)}
    )
    speeds = ratio(times["openblas"], times["ours"]), ratio(times["jax"], times["ours"])
    rate = product.flops / statistics.median(times["ours"]) / 1e9
    print_row(name, f"{rate:.0f}", *(f"{speed:.2f}" for speed in speeds))
    return speeds


def gemm(bench: Bench) -> None:
    print_heading("Speed on one device", "M x K x N", "GFLOP/s", "x OpenBLAS", "x JAX")
    for dtype in ("float32", "float64"):
        speeds = [
            against_peers(Product(bench, shape, dtype), f"{dtype} {'x'.join(map(str, shape))}")
            for shape in HEADLINE_SHAPES
        ]
        means = (statistics.geometric_mean(column) for column in zip(*speeds, strict=True))
        print_row(f"**{dtype}, geometric mean**", "", *(f"**{mean:.2f}**" for mean in means))


def shapes(bench: Bench) -> None:
    print_heading("Other float32 shapes", "M x K x N, orders", "GFLOP/s", "x OpenBLAS", "x JAX")
    for shape, orders in OTHER_SHAPES:
        name = f"{'x'.join(map(str, shape))}, {orders}"
        against_peers(Product(bench, shape, "float32", orders), name)


def meshes(bench: Bench) -> None:
    columns = "ms", "time / one device's", "speed / JAX's on that layout"
    print_heading("float32 2048x2048x2048 on a mesh", "Layout", *columns)
    product = Product(bench, (2048, 2048, 2048), "float32")
    for name, layout in LAYOUTS.items():
        times = bench.race(
            {
                "one": product.ours({"x": 1}),
                "ours": product.ours(*layout),
                "jax": product.jax(*layout),
            }
        )
        ratios = ratio(times["ours"], times["one"]), ratio(times["jax"], times["ours"])
        milliseconds = 1e3 * statistics.median(times["ours"])
        print_row(name, f"{milliseconds:.0f}", *(f"{value:.2f}" for value in ratios))


def memory(bench: Bench) -> None:
    print_heading("Peak resident memory", "Command", "MiB", "x the three matrices")
    for command in ("matmul --size 8192 --mesh x=1", "matmul --size 8192"):
        _, peak = peak_of(*bench.line(*command.split()))
        print_row(f"`{command}`", f"{peak / 2**20:.0f}", f"{peak / (3 * 4 * 8192**2):.2f}")


GROUPS = {"gemm": gemm, "meshes": meshes, "shapes": shapes, "memory": memory}
