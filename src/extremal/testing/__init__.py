"""Property tests for functionals, symbolic or neural. `check_functional(J)` in a test file is all that it takes."""

from importlib.util import find_spec

from extremal.errors import ExtremalError

if find_spec("hypothesis") is None:
    raise ExtremalError("extremal.testing needs Hypothesis. Install it with: pip install hypothesis")

from extremal.testing.checks import check_functional, check_gateaux, check_hessian, check_routes
from extremal.testing.strategies import Example, examples, functionals, functions

__all__ = [
    "Example",
    "check_functional",
    "check_gateaux",
    "check_hessian",
    "check_routes",
    "examples",
    "functionals",
    "functions",
]
