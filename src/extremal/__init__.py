"""Integral functionals: write them in SymPy, then differentiate, learn and minimise them in PyTorch.

Names load on first use, so that importing the package does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from extremal import interop, operators, problems, testing
    from extremal.arrays import read_array
    from extremal.data import Dataset, OperatorDataset, generate
    from extremal.domains import Box, Domain, Grid, Interval, Mesh, Quadrature
    from extremal.errors import AmbiguityWarning, ConvergenceError, DeltaWarning, ExtremalError, RangeWarning
    from extremal.exporting import export_result
    from extremal.families import (
        Bumps,
        Chebyshev,
        Family,
        Fourier,
        GaussianRandomField,
        Polynomials,
        RandomExpression,
        Sinusoids,
    )
    from extremal.fields import Field, Sampled, Scalars
    from extremal.functionals import NIF, Functional, OperatorFunctional, PointwiseFunctional, SymbolicFunctional
    from extremal.plotting import plot
    from extremal.signature import Signature
    from extremal.solve import Flow, Solution, flow, minimize
    from extremal.spaces import Elements, Spectral, Splines
    from extremal.storage import load, save
    from extremal.symbolic.convolution import convolve
    from extremal.symbolic.kernels import FourierSymbol, Gaussian, Shift, TopHat, learned_kernel
    from extremal.symbolic.text import parse, to_text
    from extremal.symbolic.vector import curl, div, grad, laplacian
    from extremal.training import (
        LBFGS,
        Adam,
        Errors,
        GaussNewton,
        LeastSquares,
        Physics,
        Report,
        distill,
        evaluate,
        fit,
    )

_EXPORTS = {
    "arrays": ["read_array"],
    "data": ["Dataset", "OperatorDataset", "generate"],
    "domains": ["Box", "Domain", "Grid", "Interval", "Mesh", "Quadrature"],
    "errors": ["AmbiguityWarning", "ConvergenceError", "DeltaWarning", "ExtremalError", "RangeWarning"],
    "exporting": ["export_result"],
    "families": [
        "Bumps",
        "Chebyshev",
        "Family",
        "Fourier",
        "GaussianRandomField",
        "Polynomials",
        "RandomExpression",
        "Sinusoids",
    ],
    "fields": ["Field", "Sampled", "Scalars"],
    "functionals": ["NIF", "Functional", "OperatorFunctional", "PointwiseFunctional", "SymbolicFunctional"],
    "plotting": ["plot"],
    "signature": ["Signature"],
    "solve": ["Flow", "Solution", "flow", "minimize"],
    "spaces": ["Elements", "Spectral", "Splines"],
    "storage": ["load", "save"],
    "symbolic.convolution": ["convolve"],
    "symbolic.kernels": ["FourierSymbol", "Gaussian", "Shift", "TopHat", "learned_kernel"],
    "symbolic.text": ["parse", "to_text"],
    "symbolic.vector": ["curl", "div", "grad", "laplacian"],
    "training": [
        "LBFGS",
        "Adam",
        "Errors",
        "GaussNewton",
        "LeastSquares",
        "Physics",
        "Report",
        "distill",
        "evaluate",
        "fit",
    ],
}
_PACKAGES = ["interop", "operators", "problems", "testing"]
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

__all__ = sorted(_HOMES)
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"extremal.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'extremal' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"extremal.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__ + _PACKAGES
