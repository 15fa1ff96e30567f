"""An `xc` name that carries its functional, and the routing of PySCF's calls for such names.

PySCF identifies a functional by `mf.xc`. Its wrappers, conversions and copies all keep that attribute, whereas they
replace integrators and classes freely. So the functional travels in the name, and four PySCF functions are wrapped to
recognise it. Every other name passes through unchanged. libxc does not know the name, so a bypass raises.
"""

from collections.abc import Callable
from functools import cache, wraps
from itertools import combinations_with_replacement
from types import SimpleNamespace
from typing import Any, Self
from uuid import uuid4

import numpy as np

from extremal.errors import ExtremalError, optional
from extremal.interop.xc_evaluator import XCEvaluator

_NAME_PREFIX = "extremal_"


class XCName(str):
    """A unique value for `mf.xc`. Building, copying or unpickling one installs the routing."""

    evaluator: XCEvaluator

    def __new__(cls, evaluator: XCEvaluator) -> Self:
        _install_dispatch()
        # Digits only: PySCF searches a meta-GGA's name for letter sequences such as "CS".
        name = super().__new__(cls, f"{_NAME_PREFIX}{uuid4().int % 10**15}")
        name.evaluator = evaluator
        return name

    def __reduce__(self) -> tuple[type[Self], tuple[XCEvaluator]]:
        return type(self), (self.evaluator,)


class _PlainNameDescription(SimpleNamespace):
    """Describes a name that has become a plain string, as it does where PySCF looks for a dispersion suffix."""

    is_nlc = False

    def __getattr__(self, attribute: str) -> Any:
        raise ExtremalError(
            f"xc={self.name!r} is a plain string, which has lost its functional. Assign mf.xc itself, unmodified, or "
            "call use_in_pyscf on this object."
        )


@cache
def _install_dispatch() -> None:
    libxc = optional("pyscf.dft.libxc", "pyscf")
    integrator_class = optional("pyscf.dft.numint", "pyscf").LibXCMixin
    libxc._get_xc = _wrap_libxc_function(libxc._get_xc, _get_description)
    libxc._eval_xc = _wrap_libxc_function(libxc._eval_xc, _compute_libxc_rows)
    libxc.xc_reference = _wrap_libxc_function(libxc.xc_reference, lambda xc_code: [])
    integrator_class.eval_xc_eff = _wrap_integrator_method(integrator_class.eval_xc_eff)


def _wrap_libxc_function(original: Callable[..., Any], replacement: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def dispatch(xc_code: Any, *arguments: Any, **options: Any) -> Any:
        is_extremal = isinstance(xc_code, str) and xc_code.startswith(_NAME_PREFIX)
        return (replacement if is_extremal else original)(xc_code, *arguments, **options)

    return dispatch


def _wrap_integrator_method(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def eval_xc_eff(
        integrator: Any,
        xc_code: Any,
        rho: np.ndarray,
        deriv: int = 1,
        omega: float | None = None,
        xctype: str | None = None,
        verbose: Any = None,
        spin: int | None = None,
    ) -> Any:
        # PySCF's define_xc_ sets eval_xc1 on an integrator, and then takes precedence over any name.
        if not isinstance(xc_code, XCName) or "eval_xc1" in vars(integrator):
            return original(integrator, xc_code, rho, deriv, omega, xctype, verbose, spin)
        results = xc_code.evaluator.compute_derivatives(rho, deriv, spin)
        return results + [None] * (4 - len(results))

    return eval_xc_eff


def _get_description(xc_code: str, spin: int = 0, omega: float | None = None) -> Any:
    return xc_code.evaluator if isinstance(xc_code, XCName) else _PlainNameDescription(name=xc_code)


def _compute_libxc_rows(
    xc_code: str, rho: np.ndarray, spin: int = 0, deriv: int = 1, omega: float | None = None
) -> np.ndarray:
    """Return the energy per particle and each distinct partial derivative as rows, in libxc's order."""
    evaluator = _get_description(xc_code)
    if evaluator.xc_type != "LDA":
        raise ExtremalError(
            f"This part of PySCF needs derivatives in libxc's variable |grad n|**2, which J, a {evaluator.xc_type}, "
            "does not provide. Use a restricted, unrestricted or collinear generalised calculation."
        )
    energy, *derivatives = evaluator.compute_derivatives(rho, deriv, spin)
    spin_count = 2 if spin else 1
    rows = [energy]
    for order, derivative in enumerate(derivatives, 1):
        tensor = np.asarray(derivative).reshape(*[spin_count] * order, len(energy))
        rows += [tensor[index] for index in combinations_with_replacement(range(spin_count), order)]
    return np.stack(rows)
