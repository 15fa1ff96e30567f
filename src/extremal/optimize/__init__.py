"""Optimisers and a time stepper, on plain vectors. Nothing here knows a functional."""

from extremal.optimize.evidence import Evidence
from extremal.optimize.exponential import Exponential
from extremal.optimize.feasible import on_constraints, within_bounds
from extremal.optimize.krylov import Tangent
from extremal.optimize.levenberg_marquardt import LevenbergMarquardt, solve_factored
from extremal.optimize.newton import NewtonResult, newton
from extremal.optimize.problem import Linear, Quadratic
from extremal.optimize.sparse import Subset, best_subsets

__all__ = [
    "Evidence",
    "Exponential",
    "LevenbergMarquardt",
    "Linear",
    "NewtonResult",
    "Quadratic",
    "Subset",
    "Tangent",
    "best_subsets",
    "newton",
    "on_constraints",
    "solve_factored",
    "within_bounds",
]  # fmt: skip
