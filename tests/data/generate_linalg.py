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
    }
    parts = ['"meta": ' + json.dumps({"seed": seed, "scipy": scipy.__version__})]
    for name, cases in sections.items():
        parts.append(f'"{name}": [\n' + ",\n".join(map(line, cases)) + "\n]")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "linalg.json").write_text("{\n" + ",\n".join(parts) + "\n}\n")


if __name__ == "__main__":
    main()
