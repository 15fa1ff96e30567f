"""Batches of functions that yield any derivative on demand."""

from extremal.fields.arguments import Arguments, Jet, as_field, bind, bind_each, block_size, by_name, require_axes
from extremal.fields.bases import Basis, ChebyshevBasis, Expansion, FourierBasis, Legendre, Monomials
from extremal.fields.combined import Concatenation, Exponential, Product, Scaled, Stack, Sum, leibniz, runs
from extremal.fields.field import Field, Index, as_index
from extremal.fields.formula import Formula
from extremal.fields.interpolants import LONGEST_WAVE_TABLE, Trigonometric, time_derivative
from extremal.fields.sampled import MOST_UNCERTAIN, Sampled, one_each, require_explicit
from extremal.fields.scalars import Scalars

__all__ = [
    "LONGEST_WAVE_TABLE", "MOST_UNCERTAIN",
    "Arguments", "Basis", "ChebyshevBasis", "Concatenation", "Expansion", "Exponential", "Field", "Formula",
    "FourierBasis", "Index", "Jet", "Legendre", "Monomials", "Product", "Sampled", "Scalars", "Scaled", "Stack", "Sum",
    "Trigonometric", "as_field", "as_index", "bind", "bind_each", "block_size",
    "by_name", "leibniz", "one_each", "require_axes",
    "require_explicit", "runs", "time_derivative",
]  # fmt: skip
