"""Record SciPy's answers for small seeded matrices.

Usage: generate_linalg.py SEED FOLDER
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import scipy
from scipy import linalg

Matrix = npt.NDArray[np.float64]
Case = dict[str, Any]


def draw(rng: np.random.Generator, *shape: int) -> Matrix:
    """Normal numbers with few digits, which keep the file small."""
    return np.asarray(rng.standard_normal(shape).round(3))


def positive_definite(rng: np.random.Generator, side: int) -> Case:
    x, b = draw(rng, side, 2 * side), draw(rng, side, 2)
    a = (x @ x.T).round(6)
    factor = linalg.cholesky(a, lower=True)
    return {"a": a, "b": b, "cholesky": factor, "cho_solve": linalg.cho_solve((factor, True), b)}


def rectangular(rng: np.random.Generator, rows: int, columns: int) -> Case:
    a = draw(rng, rows, columns)
    places, lower, upper = linalg.lu(a, p_indices=True)
    return {
        "a": a,
        "l": lower,
        "u": upper,
        "permutation": np.argsort(places),
        "one": linalg.norm(a, 1),
        "infinity": linalg.norm(a, np.inf),
        "frobenius": linalg.norm(a, "fro"),
    }


def square(rng: np.random.Generator, side: int) -> Case:
    a, b = draw(rng, side, side), draw(rng, side)
    return {
        "a": a,
        "b": b,
        "solve": linalg.solve(a, b),
        "lower": linalg.solve_triangular(a, b, lower=True),
        "lower_transposed": linalg.solve_triangular(a, b, lower=True, trans="T"),
        "upper_unit": linalg.solve_triangular(a, b, unit_diagonal=True),
        "inv": linalg.inv(a),
        "det": linalg.det(a),
    }


def orthogonal(rng: np.random.Generator, rows: int, columns: int) -> Case:
    a, b = draw(rng, rows, columns), draw(rng, rows, 2)
    q, r = linalg.qr(a, mode="economic")
    u, s, vh = linalg.svd(a, full_matrices=False)
    x = linalg.lstsq(a, b)[0]
    return {"a": a, "b": b, "q": q, "r": r, "u": u, "s": s, "vh": vh, "lstsq": x}


def symmetric(rng: np.random.Generator, side: int) -> Case:
    a = draw(rng, side, side)
    values, vectors = linalg.eigh(a, lower=True)
    return {"a": a, "values": values, "vectors": vectors}


def deficient(rng: np.random.Generator, rows: int, columns: int) -> Case:
    """Small whole numbers, so that the rank is exactly 3. The answer is NumPy's."""
    left, right = rng.integers(-3, 4, (rows, 3)), rng.integers(-3, 4, (3, columns))
    a, b = (left @ right).astype(np.float64), draw(rng, rows)
    return {"a": a, "b": b, "lstsq": np.linalg.lstsq(a, b)[0]}


def line(case: Case) -> str:
    """Each value as its shape and its row-major elements."""
    arrays = {key: np.asarray(value) for key, value in case.items()}
    return json.dumps({key: [array.shape, array.ravel().tolist()] for key, array in arrays.items()})


def main() -> None:
    seed, folder = int(sys.argv[1]), Path(sys.argv[2])
    rng = np.random.default_rng(seed)
    sections = {
        "positive_definite": [positive_definite(rng, side) for side in (1, 4, 11)],
        "rectangular": [rectangular(rng, *shape) for shape in [(1, 1), (9, 9), (11, 4), (4, 11)]],
        "square": [square(rng, side) for side in (1, 2, 5, 10)],
        "orthogonal": [orthogonal(rng, *shape) for shape in [(1, 1), (7, 7), (11, 4), (4, 11)]],
        "symmetric": [symmetric(rng, side) for side in (1, 2, 9)],
        "deficient": [deficient(rng, *shape) for shape in [(8, 8), (12, 5), (5, 12)]],
    }
    parts = ['"meta": ' + json.dumps({"seed": seed, "scipy": scipy.__version__})]
    for name, cases in sections.items():
        parts.append(f'"{name}": [\n' + ",\n".join(map(line, cases)) + "\n]")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "linalg.json").write_text("{\n" + ",\n".join(parts) + "\n}\n")


if __name__ == "__main__":
    main()
