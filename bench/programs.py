"""Whole programs beside jitted JAX: a training step, fused rows, small work and long work."""

import ctypes
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import Bench, Contestant, output_of, peak_of, print_heading, print_row, ratio
from jax.sharding import Mesh, NamedSharding, PartitionSpec

WIDTHS = [64, 256, 256, 256, 10]
BATCH = 128
# The sizes of the axes `data` and `model`.
MESHES = [(1, 1), (2, 1), (4, 1), (1, 2), (2, 2)]
ROWS = (4096, 1024)


def layer_norm(x: jax.Array, gain: jax.Array, bias: jax.Array) -> jax.Array:
    centred = x - x.mean(-1, keepdims=True)
    variance = jnp.square(centred).mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + 1e-5) * gain + bias


FUNCTIONS: dict[str, Callable[..., jax.Array]] = {
    "softmax": jax.nn.softmax,
    "layer-norm": layer_norm,
    "gelu-tanh": lambda x: jax.nn.gelu(x, approximate=True),
    "gelu-erf": lambda x: jax.nn.gelu(x, approximate=False),
}


def line_of(bench: Bench, *words: str | Path) -> list[str | Path]:
    return [bench.command.with_name("programs"), *words, f"--threads={bench.threads}"]


def ours(bench: Bench, *words: str | Path) -> Contestant:
    return lambda n: float(output_of(*line_of(bench, *words), f"--repeat={n}")["seconds"])


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def median_of(work: Callable[[], object]) -> Contestant:
    return lambda repeats: statistics.median(seconds(work) for _ in range(repeats))


def adam_step(state: Any, x: jax.Array, labels: jax.Array) -> tuple[Any, jax.Array]:
    def loss_of(layers: Any) -> jax.Array:
        h = x
        for weight, bias in layers[:-1]:
            h = jax.nn.relu(h @ weight + bias)
        logs = jax.nn.log_softmax(h @ layers[-1][0] + layers[-1][1])
        return -(logs * jax.nn.one_hot(labels, WIDTHS[-1], dtype=x.dtype)).sum(-1).mean()

    layers, means, squares, count = state
    loss, gradients = jax.value_and_grad(loss_of)(layers)
    count += 1
    means = jax.tree.map(lambda old, g: 0.9 * old + 0.1 * g, means, gradients)
    squares = jax.tree.map(lambda old, g: 0.999 * old + 0.001 * g * g, squares, gradients)

    def updated(value: jax.Array, mean: jax.Array, square: jax.Array) -> jax.Array:
        scale = jnp.sqrt(square / (1 - 0.999**count)) + 1e-8
        return value - 1e-3 * (mean / (1 - 0.9**count)) / scale

    return (jax.tree.map(updated, layers, means, squares), means, squares, count), loss


class Training:
    """The model of the `train` example in JAX, split in the same way."""

    def __init__(self, sizes: tuple[int, int], donates: bool) -> None:
        mesh = Mesh(np.array(jax.devices()[: np.prod(sizes)]).reshape(sizes), ("data", "model"))

        def on(*spec: str | None) -> NamedSharding:
            return NamedSharding(mesh, PartitionSpec(*spec))

        generator = np.random.default_rng(0)
        layers = [
            (generator.standard_normal((m, n), "f4") * (2 / m) ** 0.5, np.zeros(n, "f4"))
            for m, n in zip(WIDTHS, WIDTHS[1:], strict=False)
        ]
        zeros = jax.tree.map(np.zeros_like, layers)
        placed = [(on(None, "model"), on("model")), (on("model", None), on())] * 2
        layout = (placed, placed, placed, on())
        self.state = jax.device_put((layers, zeros, zeros, np.float32(0)), layout)
        x = generator.standard_normal((200, BATCH, WIDTHS[0]), "f4")
        labels = x[..., : WIDTHS[-1]].argmax(-1).astype("i4")
        self.batches = [jax.device_put(pair, on("data")) for pair in zip(x, labels, strict=True)]
        self.jitted = jax.jit(
            adam_step, out_shardings=(layout, on()), donate_argnums=(0,) if donates else ()
        )

    def step(self) -> object:
        self.batches.append(self.batches.pop(0))
        self.state, loss = self.jitted(self.state, *self.batches[0])
        assert loss.dtype == np.float32
        return self.state, loss

    def first_call(self, _repeats: int) -> float:
        jax.clear_caches()
        return seconds(self.step)


def training(bench: Bench) -> None:
    keep_freed_memory()

    def first_call(mesh: str) -> Contestant:
        return lambda _: float(output_of(*line_of(bench, "train", mesh))["first_seconds"])

    columns = "Step, ms", "JAX, ms", "x JAX", "First call, ms", "JAX, ms", "x JAX"
    print_heading("The MLP's training step", "Mesh", *columns)
    fingerprints = set()
    for data, model in MESHES:
        mesh = f"--mesh=data={data},model={model}"
        fingerprints.add(output_of(*line_of(bench, "train", mesh, "--repeat=20"))["fingerprint"])
        assert len(fingerprints) == 1
        # JAX donates its state or not, whichever is quicker.
        peers = [Training((data, model), donates) for donates in (False, True)]
        peer = min(peers, key=lambda peer: median_of(peer.step)(100))
        steps = bench.race({"ours": ours(bench, "train", mesh), "jax": median_of(peer.step)})
        firsts = bench.race({"ours": first_call(mesh), "jax": peer.first_call})
        print_row(f"`data={data},model={model}`", *compared(steps), *compared(firsts))


def compared(times: dict[str, list[float]]) -> list[str]:
    milliseconds = (f"{1e3 * statistics.median(times[name]):.2f}" for name in ("ours", "jax"))
    return [*milliseconds, f"{ratio(times['jax'], times['ours']):.2f}"]


def both_ways(function: Callable[..., jax.Array]) -> Callable[..., list[jax.Array]]:
    def passes(cotangent: jax.Array, *arguments: jax.Array) -> list[jax.Array]:
        result, pullback = jax.vjp(function, *arguments)
        return [result, *pullback(cotangent)]

    return passes


def keep_freed_memory() -> None:
    """Stop glibc from returning JAX's buffers to the system: page faults would triple its times."""
    trim_threshold, top_pad, mmap_threshold = -1, -2, -3
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 1 << 30)
    libc.mallopt(top_pad, 128 << 20)
    libc.mallopt(mmap_threshold, 32 << 20)


def rows(bench: Bench) -> None:
    keep_freed_memory()
    generator = np.random.default_rng(0)
    shapes = {"cotangent": ROWS, "x": ROWS, "gain": ROWS[1:], "bias": ROWS[1:]}
    arrays = {name: generator.standard_normal(shape, "f4") for name, shape in shapes.items()}
    for name, array in arrays.items():
        np.save(bench.folder / f"{name}.npy", array)

    def row(name: str, function: Callable[..., jax.Array]) -> None:
        cotangent, *given = jax.device_put(
            list(arrays.values())[: 4 if name == "layer-norm" else 2]
        )
        forward, both = jax.jit(function), jax.jit(both_ways(function))
        words = name, "--folder", bench.folder
        output_of(*line_of(bench, *words, "--backward", "--save"))
        for number, expected in enumerate(both(cotangent, *given)):
            found, size = np.load(bench.folder / f"{number}.npy"), float(abs(expected).max())
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * size)
        alone = {"ours": ours(bench, *words), "jax": median_of(lambda: forward(*given))}
        together = {
            "ours": ours(bench, *words, "--backward"),
            "jax": median_of(lambda: both(cotangent, *given)),
        }
        print_row(name, *compared(bench.race(alone)), *compared(bench.race(together)))

    columns = "Forward, ms", "JAX, ms", "x JAX", "With backward, ms", "JAX, ms", "x JAX"
    print_heading("Functions of float32 4096x1024", "Function", *columns)
    for name, function in FUNCTIONS.items():
        row(name, function)


def small(bench: Bench) -> None:
    x = jnp.arange(16, dtype="f4")

    def additions() -> jax.Array:
        total = x
        for _ in range(1000):
            total = total + x
        return total

    times = bench.race({"ours": ours(bench, "add"), "jax": median_of(additions)}, most_repeats=50)
    print_heading("An eager addition of 16 elements", "µs", "JAX, µs", "x JAX")
    # Milliseconds for a thousand are microseconds for one.
    print_row(*compared(times))


def scaling(bench: Bench) -> None:
    print_heading("Long programs", "Work", "Size", "µs for each", "Peak, MiB")
    works = {
        "Training steps on `data=2`": ("train --mesh=data=2 --repeat", (1_000, 10_000)),
        "Nodes traced, differentiated, optimised and run": ("graph --nodes", (10_000, 100_000)),
    }
    for name, (words, sizes) in works.items():
        for size in sizes:
            output, peak = peak_of(*line_of(bench, *words.split(), str(size)))
            print_row(name, f"{size:,}", f"{1e6 * output['seconds']:.1f}", f"{peak / 2**20:.1f}")


GROUPS = {"train": training, "rows": rows, "small": small, "scaling": scaling}
