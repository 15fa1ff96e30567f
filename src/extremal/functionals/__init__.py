"""Functionals: the interface, the pointwise kind, and its symbolic and neural forms."""

from extremal.functionals.base import Functional, require_functional
from extremal.functionals.nif import NIF
from extremal.functionals.operator import OperatorFunctional
from extremal.functionals.pointwise import PointwiseFunctional
from extremal.functionals.symbolic import SymbolicFunctional

__all__ = ["NIF", "Functional", "OperatorFunctional", "PointwiseFunctional", "SymbolicFunctional", "require_functional"]
