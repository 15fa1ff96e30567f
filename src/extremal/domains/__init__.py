"""Where a functional is integrated: points with weights."""

from extremal.domains.arrays import as_real, as_tensor, is_finite, require_finite
from extremal.domains.boxes import Box, Grid, Interval, ProductRule, for_each_axis
from extremal.domains.domain import Domain, Quadrature, as_domain, end_slack, require_domain
from extremal.domains.lattice import LatticeCell
from extremal.domains.mesh import SHAPES, InCells, Mesh, reference_rule
from extremal.domains.rules import fejer_rule, gauss_rule, periodic_rule

__all__ = [
    "SHAPES",
    "Box",
    "Domain",
    "Grid",
    "InCells",
    "Interval",
    "LatticeCell",
    "Mesh",
    "ProductRule",
    "Quadrature",
    "as_domain",
    "as_real",
    "as_tensor",

    "end_slack",
    "fejer_rule",
    "for_each_axis",
    "gauss_rule",
    "is_finite",
    "periodic_rule",
    "reference_rule",
    "require_domain",
    "require_finite",
]  # fmt: skip
