"""Values of special functions, over the arguments at which SciPy's own overflow, lose digits or return NaN.

`scipy.special` is slow to import, so it is looked up at each call. Arrays have one axis.
"""

import math

import numpy as np
import scipy

from extremal.errors import ExtremalError

_AIRY_THRESHOLD = 1e6
"""SciPy returns NaN from slightly above. There the leading asymptotic term is more accurate than its own phase."""
_EI_THRESHOLD = 700.0
_EI_TERM_COUNT = 8
"""The first omitted term, 8!/700**8, is below rounding."""
_GAMMA_TAIL = 1e-30
_GAMMA_FRACTION_DEPTH = 40
"""The continued fraction converges to rounding within this depth, wherever the regularised tail is below 1e-30."""
_DIGAMMA_SERIES_RATIO = 1e-3
_DIGAMMA_TERM_COUNT = 6
"""Each term is smaller by the ratio, so the first omitted one is below rounding."""
_ELLIPTIC_THRESHOLD = -2.0
_BESSEL_PHASE_THRESHOLD = 1e14
"""SciPy loses the phase of J and Y from slightly above."""
_FAST_J0_THRESHOLD = 100.0
"""SciPy's `j0` is much faster than `jv`, but rounds its phase."""
_BESSEL_K_RANGE = (600.0, 1400.0)
"""There SciPy's K underflows before the true value does."""
_BESSEL_SERIES_THRESHOLD = 1e-8
"""Below this argument one term of the series is exact to rounding, and SciPy's values underflow early."""


def compute_polygamma(order: float, x: np.ndarray) -> np.ndarray:
    """SciPy sums a term for each unit below zero. The reflection formula depends only on the remainder of x."""
    count = _validate_integer_order("polygamma", order, 0)
    values = scipy.special.polygamma(count, np.where(x < 0, 1 - x, x))
    negative_mask = x < 0
    remainder = x[negative_mask] - x[negative_mask].round()
    reflected = values[negative_mask] - scipy.special.polygamma(count, 1 - remainder)
    values[negative_mask] = (-1) ** count * reflected + scipy.special.polygamma(count, remainder)
    return values


def compute_gamma_integrand(exponent: float, x: np.ndarray) -> np.ndarray:
    sign = np.where(x < 0, np.power(-1.0, exponent), 1)
    return sign * np.exp(scipy.special.xlogy(exponent, np.abs(x)) - x)


def compute_lower_gamma(order: float, x: np.ndarray) -> np.ndarray:
    _check_positive_order("lowergamma", order)
    values = _scale_by_gamma(order, scipy.special.gammainc(order, x))
    series_mask = x < order  # the regularised function may underflow there, and is NaN below zero
    small = x[series_mask]
    series = np.where(np.abs(small) < np.finfo(float).eps, 1, scipy.special.hyp1f1(1, order + 1, small))
    values[series_mask] = series / order * compute_gamma_integrand(order, small)
    return values


def compute_upper_gamma(order: float, x: np.ndarray) -> np.ndarray:
    _check_positive_order("uppergamma", order)
    regularized = scipy.special.gammaincc(order, x)
    values = _scale_by_gamma(order, regularized)
    values[x < 0] = scipy.special.gamma(order) - compute_lower_gamma(order, x[x < 0])
    tail_mask = (regularized < _GAMMA_TAIL) & np.isfinite(x)
    tail = x[tail_mask]
    fraction = np.zeros_like(tail)  # Legendre's continued fraction, from the inside out
    for k in range(_GAMMA_FRACTION_DEPTH, 0, -1):
        fraction = k * (order - k) / (tail + 2 * k + 1 - order + fraction)
    values[tail_mask] = np.exp(order * np.log(tail) - tail - np.log(tail + 1 - order + fraction))
    return values


def _scale_by_gamma(order: float, factor: np.ndarray) -> np.ndarray:
    gamma = scipy.special.gamma(order)
    return gamma * factor if math.isfinite(gamma) else np.exp(math.lgamma(order) + np.log(factor))


def compute_expint(order: float, x: np.ndarray) -> np.ndarray:
    """SciPy stops at order 0. Derivatives go below it, where the function is a finite sum."""
    if order < 1 and order != round(order):
        return x ** (order - 1) * compute_upper_gamma(1 - order, x)
    count = _validate_integer_order("expint", order)
    if count > 0:
        return scipy.special.expn(count, x)
    return np.sum([math.perm(-count, k) * compute_gamma_integrand(-k - 1, x) for k in range(1 - count)], axis=0)


def compute_ei(x: np.ndarray) -> np.ndarray:
    values = scipy.special.expi(x)
    large = x[x > _EI_THRESHOLD]
    series = sum(math.factorial(k) / large**k for k in range(_EI_TERM_COUNT))
    values[x > _EI_THRESHOLD] = np.exp(large - np.log(large)) * series
    return values


def compute_erfi(x: np.ndarray) -> np.ndarray:
    half_exponential = np.exp(x * x / 2)
    return 2 / math.sqrt(math.pi) * scipy.special.dawsn(x) * half_exponential * half_exponential


def compute_beta(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """SciPy's difference of log-gammas loses digits where one argument is large and the other is not."""
    small, large = np.where(np.abs(a) < np.abs(b), (a, b), (b, a))
    # Below zero, the reflection formula turns gamma(large)/gamma(large + small) into a ratio at positive arguments.
    reflected_mask = (large < 0) & (large + small < 0)
    remainder = large - large.round()
    sine_ratio = scipy.special.sindg(180 * (remainder + np.fmod(small, 2))) / scipy.special.sindg(180 * remainder)
    factor = np.where(reflected_mask, np.where(small == small.round(), np.power(-1.0, small), sine_ratio), 1)
    base = np.where(reflected_mask, 1 - large - small, large)
    values = factor * scipy.special.gamma(small) / scipy.special.poch(base, small)
    inexact_mask = ~np.isfinite(values) | (values == 0)
    values[inexact_mask] = scipy.special.beta(a[inexact_mask], b[inexact_mask])
    return values


def compute_beta_derivative(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the derivative with respect to `a`."""
    total = a + b
    # For an integer b the poles of the two digammas cancel, so both are reflected to positive arguments.
    reflected_mask = (b == b.round()) & (a < 1) & (total < 1)
    center, step = np.where(reflected_mask, (1 - a, -b), (a, b))
    values = -compute_beta(a, b) * _compute_digamma_increment(center, step)
    # At a pole of gamma(a + b), beta is zero. The slope of 1/gamma at -m is (-1)**m * m!.
    pole_mask = (total <= 0) & (total == total.round()) & ~reflected_mask
    a, b, m = a[pole_mask], b[pole_mask], -total[pole_mask]
    sign = (-1) ** m * scipy.special.gammasgn(a) * scipy.special.gammasgn(b)
    values[pole_mask] = sign * np.exp(scipy.special.gammaln([a, b, m + 1]).sum(0))
    return values


def _compute_digamma_increment(x: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return `digamma(x + step) - digamma(x)`, by a Taylor series where the difference would cancel."""
    increment = compute_polygamma(0, x + step) - compute_polygamma(0, x)
    pole_distance = np.where(x > 0, x, np.abs(x - x.round()))
    series_mask = np.abs(step) < _DIGAMMA_SERIES_RATIO * pole_distance
    x, step = x[series_mask], step[series_mask]
    terms = [compute_polygamma(k, x) * step**k / math.factorial(k) for k in range(1, _DIGAMMA_TERM_COUNT + 1)]
    increment[series_mask] = np.nansum(terms, axis=0)  # a negligible term may be zero times infinity
    return increment


def compute_bessel_j(order: float, x: np.ndarray) -> np.ndarray:
    if order == 0 and np.abs(x).max(initial=0) < _FAST_J0_THRESHOLD:
        return scipy.special.j0(x)
    values = scipy.special.jv(order, x)
    large_mask = np.abs(x) > _BESSEL_PHASE_THRESHOLD
    parity = np.where(x[large_mask] < 0, np.power(-1.0, order), 1)
    values[large_mask] = parity * _compute_asymptotic_hankel(order, np.abs(x[large_mask])).real
    return values


def compute_bessel_y(order: float, x: np.ndarray) -> np.ndarray:
    values = scipy.special.yv(order, x)
    large_mask = x > _BESSEL_PHASE_THRESHOLD
    values[large_mask] = _compute_asymptotic_hankel(order, x[large_mask]).imag
    return values


def _compute_asymptotic_hankel(order: float, x: np.ndarray) -> np.ndarray:
    """The phase shift is a separate factor, since adding it to `x` would round it away."""
    phase_shift = (order**2 - 0.25) / 2 / x - (order / 2 + 0.25) * math.pi
    return math.sqrt(2 / math.pi) / np.sqrt(x) * np.exp(1j * x) * np.exp(1j * phase_shift)


def compute_bessel_i(order: float, x: np.ndarray) -> np.ndarray:
    order = abs(order) if order == round(order) else order
    values = scipy.special.iv(order, x)
    small_mask = np.abs(x) < _BESSEL_SERIES_THRESHOLD
    values[small_mask] = (x[small_mask] / 2) ** order * scipy.special.rgamma(order + 1)
    return values


def compute_bessel_k(order: float, x: np.ndarray) -> np.ndarray:
    values = scipy.special.kv(order, x)
    large_mask = (x > _BESSEL_K_RANGE[0]) & (x < _BESSEL_K_RANGE[1])
    half_exponential = np.exp(-x[large_mask] / 2)
    values[large_mask] = scipy.special.kve(order, x[large_mask]) * half_exponential * half_exponential
    return values


def compute_spherical_bessel(order: float, x: np.ndarray) -> np.ndarray:
    count = _validate_integer_order("jn", order, 0)
    values = scipy.special.spherical_jn(count, x)
    small_mask = np.abs(x) < _BESSEL_SERIES_THRESHOLD
    values[small_mask] = x[small_mask] ** count / np.arange(1.0, 2 * count + 2, 2).prod()
    return values


def compute_airy(index: int, x: np.ndarray) -> np.ndarray:
    """Return Ai, Ai', Bi or Bi', for an `index` of 0, 1, 2 or 3."""
    values = scipy.special.airy(x)[index]
    values[x > 200] = np.inf if index >= 2 else 0  # both lie outside the range of float64 there
    distance = -x[x < -_AIRY_THRESHOLD]
    phase = np.minimum(2 / 3 * distance**1.5, np.finfo(float).max) + math.pi / 4
    amplitude = distance ** (0.25 if index % 2 else -0.25) / math.sqrt(math.pi)
    oscillation = (np.sin(phase), -np.cos(phase), np.cos(phase), np.sin(phase))[index]
    values[x < -_AIRY_THRESHOLD] = amplitude * oscillation
    return values


def compute_fresnel(index: int, x: np.ndarray) -> np.ndarray:
    """Return S or C, for an `index` of 0 or 1. Both are 1/2 to rounding long before `x**2` overflows."""
    return scipy.special.fresnel(x.clip(-1e100, 1e100))[index]


def compute_fresnel_phase(x: np.ndarray) -> np.ndarray:
    reduced = x.clip(-(2.0**54), 2.0**54)  # every larger float is even, so its square is a multiple of 4
    return math.pi / 2 * np.fmod(reduced * reduced, 4)


def compute_lambert(x: np.ndarray) -> np.ndarray:
    values = scipy.special.lambertw(x, tol=1e-15)
    return np.where(values.imag == 0, values.real, np.nan)


def compute_elliptic(a: float, order: float, m: np.ndarray) -> np.ndarray:
    """Return a derivative of `pi/2 * hyp2f1(a, 1/2, 1, m)`, which is K for an `a` of 1/2, and E for -1/2."""
    if not order:
        return scipy.special.ellipk(m) if a > 0 else scipy.special.ellipe(m)
    coefficient = math.pi / 2 * scipy.special.poch(a, order) * scipy.special.poch(0.5, order) / math.gamma(order + 1)
    series = scipy.special.hyp2f1(a + order, 0.5 + order, 1 + order, np.maximum(m, _ELLIPTIC_THRESHOLD))
    values = np.where(m > 1, np.nan, coefficient * series)
    # Far below zero SciPy's series loses its digits. The hypergeometric equation gives each derivative from two others.
    negative = m[m < _ELLIPTIC_THRESHOLD]
    first_kind, second_kind = scipy.special.ellipk(negative), scipy.special.ellipe(negative)
    previous = first_kind if a > 0 else second_kind
    current = (second_kind / (1 - negative) if a > 0 else second_kind) - first_kind
    current = current / negative / 2
    for k in range(int(order) - 1):
        following = (a + k) * (0.5 + k) * previous / negative + (a + 2 * k + 1.5 - (1 + k) / negative) * current
        previous, current = current, following / (1 - negative)
    values[m < _ELLIPTIC_THRESHOLD] = current
    return values


def _validate_integer_order(function_name: str, order: float, minimum: float = -math.inf) -> int:
    if order != round(order) or order < minimum:
        bound = f", {minimum} or more" if math.isfinite(minimum) else ""
        raise ExtremalError(f"The order of {function_name} must be an integer{bound}; got {order:g}.")
    return round(order)


def _check_positive_order(function_name: str, order: float) -> None:
    if not order > 0:
        raise ExtremalError(f"The order of {function_name} must be positive; got {order:g}.")
