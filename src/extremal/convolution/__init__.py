"""Convolutions of values at the points of a domain."""

from extremal.convolution.convolver import Convolver
from extremal.convolution.line import MOST_UNEVEN_POINTS

__all__ = ["MOST_UNEVEN_POINTS", "Convolver"]
