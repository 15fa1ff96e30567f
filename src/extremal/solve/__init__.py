"""Minimisation and flows of symbolic and learned functionals."""

from extremal.solve.flow import Flow, flow
from extremal.solve.minimize import minimize
from extremal.solve.solution import Solution

__all__ = ["Flow", "Solution", "flow", "minimize"]
