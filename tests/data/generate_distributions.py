"""Record SciPy's log-densities and distribution functions for seeded parameters.

Usage: generate_distributions.py SEED FOLDER

A case has a family's parameters `p0`, `p1`, ..., values `x` with their `log_prob`, and `points`
with the probability `cdf` that an element of a draw is at most that.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import scipy
from scipy import special, stats

Floats = npt.NDArray[np.float64]
Case = dict[str, Any]

LEVELS = np.array([0.002, 0.02, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.98, 0.998])
VALUES = 6


def short(values: Any) -> Floats:
    """Round to float32, so that both float types can use the same answers."""
    return np.asarray(values, dtype=np.float32).astype(np.float64)


def case(parameters: list[Any], x: Any, log_prob: Any, marginals: Any, rank: int = 1) -> Case:
    """`marginals` is the distribution of each element of a draw, which has `rank` dimensions."""
    points = marginals.ppf(LEVELS.reshape(-1, *[1] * rank))
    named = {f"p{number}": parameter for number, parameter in enumerate(parameters)}
    return named | {"x": x, "log_prob": log_prob, "points": points, "cdf": marginals.cdf(points)}


def continuous(rng: np.random.Generator, parameters: list[Floats], law: Any) -> Case:
    x = short(law.ppf(rng.uniform(0.001, 0.999, (VALUES, len(parameters[0])))))
    return case(parameters, x, law.logpdf(x), law)


def bernoulli(rng: np.random.Generator) -> Case:
    p = short([0.01, *rng.uniform(0.1, 0.9, 2), 0.99])
    x = rng.integers(0, 2, (VALUES, len(p)))
    return case([p], x, stats.bernoulli.logpmf(x, p), stats.bernoulli(p))


def categorical(rng: np.random.Generator) -> Case:
    weights = short(rng.uniform(0.05, 3, 7))
    law = stats.rv_discrete(values=(range(len(weights)), weights / weights.sum()))
    x = rng.integers(0, len(weights), VALUES)
    return case([weights], x, law.logpmf(x), law, rank=0)


def multinomial(rng: np.random.Generator, trials: int, classes: int) -> Case:
    weights = short(rng.uniform(0.05, 3, classes))
    p = weights / weights.sum()
    x = rng.multinomial(trials, p, VALUES)
    log_prob = stats.multinomial.logpmf(x, trials, p)
    return case([weights], x, log_prob, stats.binom(trials, p)) | {"trials": trials}


def dirichlet(rng: np.random.Generator, low: float, high: float) -> Case:
    a = short(rng.uniform(low, high, 4))
    # Multiples of 2^-20 have a sum of exactly 1.
    x = (rng.multinomial(2**20 - len(a), rng.dirichlet(a + 1, VALUES)) + 1) / 2**20
    return case([a], x, stats.dirichlet.logpdf(x.T, a), stats.beta(a, a.sum() - a))


def multivariate_normal(rng: np.random.Generator, side: int) -> Case:
    mean, root = short(rng.standard_normal(side)), rng.standard_normal((side, 2 * side))
    covariance, x = short(root @ root.T), short(3 * rng.standard_normal((VALUES, side)))
    log_prob = stats.multivariate_normal.logpdf(x, mean, covariance)
    return case([mean, covariance], x, log_prob, stats.norm(mean, np.sqrt(covariance.diagonal())))


def log_gamma(rng: np.random.Generator) -> Case:
    x = np.concatenate([[1, 2, 8], rng.uniform(0, 12, 60), 10 ** rng.uniform(-30, 30, 20)])
    return {"x": x, "value": special.gammaln(x), "slope": special.digamma(x)}


def line(arrays: Case) -> str:
    """Each value as its shape and its row-major elements."""
    flat = {key: [np.shape(value), np.ravel(value).tolist()] for key, value in arrays.items()}
    return json.dumps(flat, allow_nan=False)


def main() -> None:
    seed, folder = int(sys.argv[1]), Path(sys.argv[2])
    rng = np.random.default_rng(seed)
    loc, scale = short(rng.standard_normal(4)), short(10 ** rng.uniform(-1, 1, 4))
    high, freedom = short(loc + scale), short(rng.uniform(1, 1.5, 4) * [0.5, 2, 20, 1000])
    sections = {
        "Normal": [continuous(rng, [loc, scale], stats.norm(loc, scale))],
        "Uniform": [continuous(rng, [loc, high], stats.uniform(loc, high - loc))],
        "Cauchy": [continuous(rng, [loc, scale], stats.cauchy(loc, scale))],
        "HalfNormal": [continuous(rng, [loc, scale], stats.halfnorm(loc, scale))],
        "StudentT": [continuous(rng, [freedom, loc, scale], stats.t(freedom, loc, scale))],
        "Bernoulli": [bernoulli(rng)],
        "Categorical": [categorical(rng)],
        "Multinomial": [multinomial(rng, 1, 2), multinomial(rng, 12, 5)],
        "Dirichlet": [dirichlet(rng, *ends) for ends in [(0.2, 0.6), (0.5, 5), (500, 5000)]],
        "MultivariateNormal": [multivariate_normal(rng, side) for side in (1, 4)],
        "log_gamma": [log_gamma(rng)],
    }
    parts = ['"meta": ' + json.dumps({"seed": seed, "scipy": scipy.__version__})]
    for name, cases in sections.items():
        parts.append(f'"{name}": [\n' + ",\n".join(map(line, cases)) + "\n]")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "distributions.json").write_text("{\n" + ",\n".join(parts) + "\n}\n")


if __name__ == "__main__":
    main()
