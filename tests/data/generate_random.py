"""Records random.json: Threefry2x32 keys and draws, from JAX in partitionable mode."""

import argparse
import json
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.random import threefry_2x32

Case = dict[str, Any]
Shape = tuple[int, ...]

SHAPES: list[Shape] = [(), (1,), (7,), (0, 3), (4, 6), (2, 3, 5), (257,)]
FLOATS = ["float32", "float64"]
LARGEST_WORD = 2**32 - 1

# JAX leaves this function without annotations.
configure: Callable[[str, object], None] = jax.config.update


def words(key: jax.Array) -> Any:
    """The two words of a key, or of each key in an array."""
    return np.asarray(jax.random.key_data(key)).tolist()


def hex_values(array: jax.Array) -> list[str]:
    """The bits of each element, which decimal numbers in JSON would not keep."""
    flat = np.asarray(array).reshape(-1)
    return [f"{bits:0{2 * flat.itemsize}x}" for bits in flat.view(f"u{flat.itemsize}").tolist()]


def block_case(four_words: list[int]) -> Case:
    key, counter = np.array(four_words, np.uint32).reshape(2, 2)
    out = threefry_2x32(key, counter)
    return {"key": key.tolist(), "counter": counter.tolist(), "out": out.tolist()}


def draw_cases(
    function: Callable[..., jax.Array],
    keys: Sequence[jax.Array],
    dtypes: Sequence[str],
    shapes: Sequence[Shape],
    **options: float,
) -> list[Case]:
    return [
        {
            "key": words(key),
            "shape": shape,
            "dtype": dtype,
            **options,
            "hex": hex_values(function(key, shape, dtype, **options)),
        }
        for key in keys
        for dtype in dtypes
        for shape in shapes
    ]


def random_cases(seed: int) -> Case:
    configure("jax_enable_x64", True)
    configure("jax_threefry_partitionable", True)

    rng = random.Random(seed)
    seeds = [0, 1, 42, -1, 2**31, 2**32, 2**63 - 1]
    seeds += [rng.getrandbits(bits) for bits in (16, 31, 48, 63)]
    keys = [jax.random.key(number) for number in [0, *seeds[-3:]]]
    blocks = [[0] * 4, [LARGEST_WORD] * 4]
    blocks += [[rng.getrandbits(32) for _ in range(4)] for _ in range(30)]
    return {
        "meta": {"seed": seed, "jax": jax.__version__, "x64": True, "partitionable": True},
        "block": [block_case(block) for block in blocks],
        # Seeds are strings, since many readers of JSON keep only 53 bits of a number.
        "key": [{"seed": str(number), "out": words(jax.random.key(number))} for number in seeds],
        "split": [
            {"key": words(key), "num": count, "out": words(jax.random.split(key, count))}
            for key in keys
            for count in (1, 2, 3, 8)
        ],
        "fold_in": [
            {"key": words(key), "data": data, "out": words(jax.random.fold_in(key, data))}
            for key in keys
            for data in (0, 1, LARGEST_WORD, rng.getrandbits(32))
        ],
        "bits": draw_cases(jax.random.bits, keys, ["uint8", "uint16", "uint32", "uint64"], SHAPES),
        "uniform": draw_cases(jax.random.uniform, keys, FLOATS, SHAPES, minval=0.0, maxval=1.0)
        + draw_cases(jax.random.uniform, keys, FLOATS, [(257,)], minval=-0.3, maxval=2.5),
        "normal": draw_cases(jax.random.normal, keys, FLOATS, [*SHAPES, (32, 32)]),
    }


def to_json(document: Case) -> str:
    """Strict JSON with one case on each line, so that differences can be read."""

    def compact(value: object) -> str:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)

    def section(value: object) -> str:
        if isinstance(value, list):
            return "[\n" + ",\n".join(map(compact, value)) + "\n]"
        return compact(value)

    sections = (f"{compact(name)}:{section(value)}" for name, value in document.items())
    return "{\n" + ",\n".join(sections) + "\n}\n"


def record(name: str, cases: Callable[[int], Case]) -> None:
    """The command line of both generators: writes the cases of SEED to FOLDER/name."""
    parser = argparse.ArgumentParser(description=f"Records {name}.")
    parser.add_argument("seed", metavar="SEED", type=int, help="picks the cases")
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="receives the file")
    arguments = parser.parse_args()
    configure("jax_platforms", "cpu")
    text = to_json(cases(arguments.seed))
    arguments.folder.mkdir(parents=True, exist_ok=True)
    (arguments.folder / name).write_text(text)


if __name__ == "__main__":
    record("random.json", random_cases)
