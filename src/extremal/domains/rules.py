"""Quadrature on one axis. Each rule is its points and its weights."""

from functools import lru_cache

import numpy as np
import scipy  # which loads each of its parts on first use
import torch
from torch import Tensor

from extremal.errors import ExtremalError

MAX_GAUSS_POINTS = 2**14


@lru_cache(maxsize=64)
def _legendre_rule(n: int) -> tuple[np.ndarray, np.ndarray]:
    if n > MAX_GAUSS_POINTS:
        raise ExtremalError(f"A Gauss rule has at most {MAX_GAUSS_POINTS:,} points; got {n:,}. Use rule='uniform'.")
    # NumPy's is as good, and spares a small job the import of SciPy's. But its cost goes with the cube.
    return np.polynomial.legendre.leggauss(n) if n <= 256 else scipy.special.roots_legendre(n)


def gauss_rule(a: float, b: float, n: int) -> tuple[Tensor, Tensor]:
    nodes, weights = _legendre_rule(n)
    return torch.from_numpy((a + b) / 2 + (b - a) / 2 * nodes), torch.from_numpy((b - a) / 2 * weights)


def fejer_rule(a: float, b: float, n: int) -> tuple[Tensor, Tensor]:
    """Exact below degree n on Chebyshev points. Unlike a Gauss rule, it takes no time to build at any size."""
    moments = np.zeros(n)
    moments[::2] = 2 / (1 - np.arange(0, n, 2) ** 2)
    points = (a + b) / 2 - (b - a) / 2 * np.cos(np.pi * (np.arange(n) + 0.5) / n)
    return torch.from_numpy(points), torch.from_numpy((b - a) / (2 * n) * scipy.fft.dct(moments, 3))


def graded_rule(a: float, b: float, n: int, p: float, q: float) -> tuple[Tensor, Tensor]:
    s, weights = (part.numpy() for part in gauss_rule(0, 1, n))
    x = stretch(s, a, b, p, q)
    if not (np.diff(x, prepend=a, append=b) > 0).all():
        raise ExtremalError(
            "The graded points are too close to an end for float64. Use fewer, grade less, or shift the coordinate so "
            "that the singular end is at 0."
        )
    return torch.from_numpy(x), torch.from_numpy(
        (b - a) * weights * s ** (p - 1) * (1 - s) ** (q - 1) / scipy.special.beta(p, q)
    )


def stretch(s: np.ndarray, a: float, b: float, p: float, q: float) -> np.ndarray:
    left, right = scipy.special.betainc(p, q, s), scipy.special.betainc(q, p, 1 - s)
    return np.where(s < 0.5, a + (b - a) * left, b - (b - a) * right)


def uniform_rule(a: float, b: float, n: int) -> tuple[Tensor, Tensor]:
    return trapezoid_rule(torch.from_numpy(np.linspace(a, b, n)))


def periodic_rule(a: float, b: float, n: int) -> tuple[Tensor, Tensor]:
    axis = torch.from_numpy(np.linspace(a, b, n, endpoint=False))
    return axis, torch.full_like(axis, (b - a) / n)


def trapezoid_rule(axis: Tensor) -> tuple[Tensor, Tensor]:
    gaps = torch.nn.functional.pad(axis.diff(), (1, 1))
    return axis, (gaps[:-1] + gaps[1:]) / 2
