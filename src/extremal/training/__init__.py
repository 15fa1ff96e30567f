"""Fitting functionals to data, and judging the fit."""

from extremal.training.distill import distill
from extremal.training.evaluation import evaluate
from extremal.training.fit import fit
from extremal.training.gauss_newton import GaussNewton
from extremal.training.gradient import LBFGS, Adam
from extremal.training.least_squares import LeastSquares
from extremal.training.physics import Physics
from extremal.training.report import Errors, Report

__all__ = ["LBFGS", "Adam", "Errors", "GaussNewton", "LeastSquares", "Physics", "Report", "distill", "evaluate", "fit"]
