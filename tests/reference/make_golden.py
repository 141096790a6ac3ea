"""Record the fingerprints that reference.py gives for seeded sums and dot products.

Usage: make_golden.py > golden.json
"""

import hashlib
import json
import math
from typing import Any

import numpy as np
import numpy.typing as npt
import reference

Array = npt.NDArray[Any]

# The left operand's shape, and the number of columns of the right one.
DOTS = [
    ((1, 1), 1),
    ((5, 0), 3),
    ((7, 63), 17),
    ((13, 64), 9),
    ((6, 65), 16),
    ((1, 1000), 70),
    ((70, 1000), 1),
    ((1, 20000), 1),
    ((19, 2111), 35),
    ((9, 12, 64), 20),
    ((4, 5, 130), 6),
    ((3, 3, 7, 5), 4),
]
# A shape, and the axes to sum over.
SUMS = [
    ((0,), (0,)),
    ((100003,), (0,)),
    ((37, 301), (0,)),
    ((37, 301), (1,)),
    ((37, 301), (0, 1)),
    ((11, 6, 23), (0, 2)),
]


def values(seed: int, shape: tuple[int, ...], dtype: str) -> Array:
    """Numbers in [-0.5, 0.5) from a multiplicative hash of the seed and the row-major index."""
    state = np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(seed << 32)
    for _ in range(2):
        state = (state ^ (state >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return ((state >> np.uint64(11)) * 2.0**-53 - 0.5).astype(dtype).reshape(shape)


def fingerprint(array: Array) -> str:
    """The fingerprint that isoshard gives an array without NaNs, or with only the one NaN."""
    sizes = np.array([array.ndim, *array.shape], "<u8")
    data = array.astype(array.dtype.newbyteorder("<")).tobytes(order="C")
    return hashlib.sha256(array.dtype.name.encode() + b"\0" + sizes.tobytes() + data).hexdigest()[
        :32
    ]


def case(subscripts: str, operands: list[Array], result: Array) -> str:
    return json.dumps(
        {
            "subscripts": subscripts,
            "dtype": result.dtype.name,
            "shapes": [operand.shape for operand in operands],
            "fingerprint": fingerprint(result),
        }
    )


def main() -> None:
    cases = []
    for dtype in ("float32", "float64"):
        for shape, columns in DOTS:
            a, b = values(1, shape, dtype), values(2, (*shape[1:], columns), dtype)
            contracted = "abc"[: a.ndim - 1]
            cases.append(case(f"i{contracted},{contracted}j->ij", [a, b], reference.dot(a, b)))
        for shape, axes in SUMS:
            x = values(1, shape, dtype)
            letters = "abc"[: x.ndim]
            kept = "".join(letter for axis, letter in enumerate(letters) if axis not in axes)
            cases.append(case(f"{letters}->{kept}", [x], reference.sum(x, axes)))
    print("[\n" + ",\n".join(cases) + "\n]")


if __name__ == "__main__":
    main()
