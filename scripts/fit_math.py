"""Fit the polynomials of the math functions, and print them as a Rust module.

Usage: python scripts/fit_math.py > crates/kernels/src/math/fitted.rs

Needs mpmath. Each polynomial interpolates its function at Chebyshev points, which is
close enough to minimax that rounding decides the error. Released coefficients are part
of the numerics contract: this script records where they came from, and may add more.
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

    def rust(self) -> str:
        """Fit the polynomial and spell it as a constant, highest power first."""
        shifted = [mp.mpf(end) - self.origin for end in self.interval]
        coefficients, error = mp.chebyfit(
            lambda t: self.function(t + self.origin), shifted, self.terms, error=True
        )
        low, high = self.interval
        return "\n".join(
            [
                f"/// {self.summary}",
                f"/// The fit is within {float(error):.1e} on `[{low}, {high}]`.",
                "#[rustfmt::skip]",
                f"pub(super) const {self.name}: [f64; {self.terms}] = [",
                *(f"    {self.rounded(float(c))!r}," for c in coefficients),
                "];",
            ]
        )

    def rounded(self, value: float) -> float:
        """Round to the format that the polynomial is evaluated in."""
        if self.single:
            (value,) = struct.unpack("f", struct.pack("f", value))
        return value


LOG = "`(2 atanh(s) / s - 2) / z` in `z = s²`"
CENTRE = "`(erfinv(x) / x - √π / 2) / w` in `w - 3.125`, where `w = -log(1 - x²)`."
TAIL = "`erfinv(x) / x - √w` in `√w - 4.25`."
FITS = [
    Fit("LOG_F32", f"{LOG}, for `f32`.", log_series, (0, 0.04), 0, 4, single=True),
    Fit("LOG_F64", f"{LOG}, for `f64`.", log_series, (0, 0.04), 0, 8),
    Fit("ERFINV_CENTRE", CENTRE, erfinv_centre, (0, 6.25), 3.125, 24),
    Fit("ERFINV_TAIL", TAIL, erfinv_tail, (2.5, 6.004), 4.25, 32),
]


def main() -> None:
    """Print the module."""
    mp.mp.dps = DIGITS
    print("//! Polynomials written by `scripts/fit_math.py`, highest power first.")
    for fit in FITS:
        print(f"\n{fit.rust()}")


if __name__ == "__main__":
    main()
