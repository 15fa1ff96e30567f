"""Random functions to make datasets from."""

from extremal.families.family import Family
from extremal.families.formulas import Bumps, RandomExpression, Sinusoids
from extremal.families.series import Chebyshev, Fourier, GaussianRandomField, Polynomials

__all__ = [
    "Bumps",
    "Chebyshev",
    "Family",
    "Fourier",
    "GaussianRandomField",
    "Polynomials",
    "RandomExpression",
    "Sinusoids",
]
