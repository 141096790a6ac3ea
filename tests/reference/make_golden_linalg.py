"""Record the fingerprints that reference.py gives for seeded factorisations and solves.

Usage: make_golden_linalg.py > golden_linalg.json
"""

import json

import numpy as np
import reference
from make_golden import Array, fingerprint, values

SIDES = [1, 20, 131]
RECTANGLES = [(70, 23), (23, 70)]
RIGHT_HAND_SIDES = 3


def case(routine: str, a: Array, *results: Array) -> str:
    fingerprints = [fingerprint(result) for result in results]
    return json.dumps(
        {"routine": routine, "dtype": a.dtype.name, "shape": a.shape, "fingerprints": fingerprints}
    )


def main() -> None:
    cases = []
    for dtype in ("float32", "float64"):
        for side in SIDES:
            a, b = values(1, (side, side), dtype), values(2, (side, RIGHT_HAND_SIDES), dtype)
            dominant = (values(1, a.shape, "float64") + side * np.eye(side)).astype(dtype)
            cases.append(case("cholesky", a, reference.cholesky(dominant)))
            cases.append(case("lu", a, *reference.lu(a)))
            cases.append(case("solve", a, reference.solve(a, b)))
        for shape in RECTANGLES:
            a = values(1, shape, dtype)
            cases.append(case("lu", a, *reference.lu(a)))
    print("[\n" + ",\n".join(cases) + "\n]")


if __name__ == "__main__":
    main()
