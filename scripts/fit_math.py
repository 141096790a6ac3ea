"""Fit the polynomials of the math functions, and print them as a Rust module.

Usage: python scripts/fit_math.py > crates/kernels/src/math/fitted.rs

Needs mpmath. A polynomial interpolates its function at Chebyshev points or, where errors
have a weight, minimises their squares there. Either is close enough to minimax that
rounding decides the error. Released coefficients are part of the numerics contract: this
script records where they came from, and may add more.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp  # type: ignore[import-untyped, import-not-found, unused-ignore]

DIGITS = 80


def log_series(z: mp.mpf) -> mp.mpf:
    """Return P(z), where log((1 + s) / (1 - s)) = 2s + s z P(z) and z = s^2."""
    s = mp.sqrt(z)
    return (2 * mp.atanh(s) / s - 2) / z


def erfinv_over_x(w: mp.mpf) -> mp.mpf:
    """Return erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def erfinv_centre(w: mp.mpf) -> mp.mpf:
    """Return the slope of erfinv(x) / x between 0 and w."""
    return (erfinv_over_x(w) - mp.sqrt(mp.pi) / 2) / w


def erfinv_tail(root: mp.mpf) -> mp.mpf:
    """Return what erfinv(x) / x has over its asymptote, the square root of w."""
    return erfinv_over_x(root**2) - root


def log_rest(z: mp.mpf) -> mp.mpf:
    """Return the slope of `log_series` between 0 and z."""
    return (log_series(z) - mp.mpf(2) / 3) / z


def exp_series(r: mp.mpf) -> mp.mpf:
    """Return P(r), where exp(r) = 1 + r + r^2 P(r)."""
    return (mp.expm1(r) - r) / r**2


def sin_series(z: mp.mpf) -> mp.mpf:
    """Return P(z), where sin(r) = r + r z P(z) and z = r^2."""
    return (mp.sinc(mp.sqrt(z)) - 1) / z


def cos_series(z: mp.mpf) -> mp.mpf:
    """Return P(z), where cos(r) = 1 + z P(z) and z = r^2."""
    return (mp.cos(mp.sqrt(z)) - 1) / z


def erf_exponent(a: mp.mpf) -> mp.mpf:
    """Return P(a), where erfc(a) = exp(-a - a P(a))."""
    return -mp.log(mp.erfc(a)) / a - 1


def erf_weight(a: mp.mpf) -> mp.mpf:
    """Return the relative change in erf(a) for a change in `erf_exponent`."""
    return a * mp.erfc(a) / mp.erf(a)


def erfc_exponent(q: mp.mpf) -> mp.mpf:
    """Return P(q), where erfc(a) = exp(q P(q) - a^2) / (1 + 2a) and q = a / (a + 1.5)."""
    a = 1.5 * q / (1 - q)
    return (mp.log(mp.erfc(a) * (1 + 2 * a)) + a**2) / q


@dataclass(frozen=True)
class Fit:
    """A polynomial in `argument - origin` that approximates `function` on `interval`."""

    name: str
    summary: str
    function: Callable[[mp.mpf], mp.mpf]
    interval: tuple[float, float]
    origin: float
    terms: int
    single: bool = False
    weight: Callable[[mp.mpf], mp.mpf] | None = None

    def rust(self) -> str:
        """Fit the polynomial and spell it as a constant, highest power first."""
        coefficients, error = self.weighted(self.weight) if self.weight else self.plain()
        low, high = self.interval
        kind = "weighted error" if self.weight else "fit"
        return constant(
            self.name,
            [self.summary, f"The {kind} is within {float(error):.1e} on `[{low}, {high}]`."],
            [self.rounded(float(c)) for c in coefficients],
        )

    def plain(self) -> tuple[list[mp.mpf], mp.mpf]:
        """Return the coefficients of the interpolant, and its error."""
        shifted = [mp.mpf(end) - self.origin for end in self.interval]
        coefficients, error = mp.chebyfit(
            lambda t: self.function(t + self.origin), shifted, self.terms, error=True
        )
        return coefficients, error

    def weighted(self, weight: Callable[[mp.mpf], mp.mpf]) -> tuple[list[mp.mpf], mp.mpf]:
        """Return the coefficients of a least-squares fit, and its error.

        They are rounded one at a time from the lowest power up, and the rest are fitted
        again to make up for it.
        """
        low, high = self.interval
        count = 8 * self.terms
        points = [
            low + (high - low) * mp.sinpi(mp.mpf(2 * i + 1) / (4 * count)) ** 2
            for i in range(count)
        ]
        basis = mp.matrix(
            [[weight(x) * (x - self.origin) ** n for n in range(self.terms)] for x in points]
        )
        residual = mp.matrix([weight(x) * self.function(x) for x in points])
        gram = basis.T * basis
        coefficients = []
        for n in range(self.terms):
            rest = mp.lu_solve(gram[n:, n:], basis[:, n:].T * residual)
            coefficients.append(self.rounded(float(rest[0])))
            residual -= basis[:, n] * coefficients[-1]
        return coefficients[::-1], mp.norm(residual, mp.inf)

    def rounded(self, value: float) -> float:
        """Round to the format that the polynomial is evaluated in."""
        if self.single:
            (value,) = struct.unpack("f", struct.pack("f", value))
        return value


def constant(name: str, summary: list[str], values: list[float]) -> str:
    """Spell an array as a documented constant."""
    return "\n".join(
        [
            *(f"/// {line}" for line in summary),
            "#[rustfmt::skip]",
            f"pub(super) const {name}: [f64; {len(values)}] = [",
            *(f"    {value!r}," for value in values),
            "];",
        ]
    )


def both(
    name: str,
    summary: str,
    function: Callable[[mp.mpf], mp.mpf],
    interval: tuple[float, float],
    terms: tuple[int, int],
    *,
    origin: float = 0,
    weight: Callable[[mp.mpf], mp.mpf] | None = None,
    single_end: float | None = None,
) -> list[Fit]:
    """Return a fit for each format. That for `f32` may end early."""
    short = (interval[0], single_end or interval[1])
    return [
        Fit(f"{name}_F32", summary, function, short, origin, terms[0], True, weight),
        Fit(f"{name}_F64", summary, function, interval, origin, terms[1], False, weight),
    ]


def two_over_pi(name: str, precision: int, count: int) -> str:
    """Spell the leading digits of 2 / pi in base 2^precision."""
    with mp.workprec(precision * (count + 2)):
        digits = [
            float(mp.floor(mp.ldexp(2 / mp.pi, precision * (i + 1))) % 2**precision)
            for i in range(count)
        ]
    return constant(name, [f"The digits of `2 / π` in base `2^{precision}`."], digits)


def half_pi(name: str, precision: int) -> str:
    """Spell pi / 2 as a sum of three floats."""
    parts: list[float] = []
    for _ in range(3):
        rest = mp.pi / 2 - mp.fsum(parts)
        with mp.workprec(precision):
            parts.append(float(+rest))
    return constant(name, [f"`π / 2` as a sum of floats of {precision} bits."], parts)


LOG = "`(2 atanh(s) / s - 2) / z` in `z = s²`."
POW = "`(2 atanh(s) / s - 2 - 2z / 3) / z²` in `z = s²`."
CENTRE = "`(erfinv(x) / x - √π / 2) / w` in `w - 3.125`, where `w = -log(1 - x²)`."
TAIL = "`erfinv(x) / x - √w` in `√w - 4.25`."
EXP = "`(exp(r) - 1 - r) / r²` in `r`."
SIN = "`(sin(r) / r - 1) / z` in `z = r²`."
COS = "`(cos(r) - 1) / z` in `z = r²`."
ERF = "`-log(erfc(a)) / a - 1` in `a`."
ERFC = "`(log((1 + 2a) erfc(a)) + a²) / q` in `q - 1/2`, where `q = a / (a + 1.5)`."
FITS = [
    *both("LOG", LOG, log_series, (0, 0.04), (4, 8)),
    *both("POW", POW, log_rest, (0, 0.04), (4, 9)),
    *both("CENTRE", CENTRE, erfinv_centre, (0, 6.25), (10, 24), origin=3.125),
    *both("TAIL", TAIL, erfinv_tail, (2.5, 6.004), (10, 32), origin=4.25, single_end=4),
    *both("EXP", EXP, exp_series, (-0.3467, 0.3467), (5, 11), weight=lambda r: r / mp.exp(r / 2)),
    *both("SIN", SIN, sin_series, (0, 0.64), (3, 6), weight=lambda z: z),
    *both("COS", COS, cos_series, (0, 0.64), (4, 7), weight=lambda z: z),
    *both("ERF", ERF, erf_exponent, (0, 6), (9, 24), weight=erf_weight, single_end=4),
    *both(
        "ERFC",
        ERFC,
        erfc_exponent,
        (0, 0.948),
        (12, 28),
        origin=0.5,
        weight=lambda q: q,
        single_end=0.871,
    ),
]


def main() -> None:
    """Print the module."""
    mp.mp.dps = DIGITS
    print("//! Written by `scripts/fit_math.py`. Polynomials have their highest power first.")
    print('\n#![expect(clippy::approx_constant, reason = "the script spells out every number")]')
    for fit in FITS:
        print(f"\n{fit.rust()}")
    for suffix, precision, digits in [("F32", 24, 9), ("F64", 53, 23)]:
        print(f"\n{half_pi(f'HALF_PI_{suffix}', precision)}")
        print(f"\n{two_over_pi(f'TWO_OVER_PI_{suffix}', precision, digits)}")


if __name__ == "__main__":
    main()
