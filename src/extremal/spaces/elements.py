"""Lagrange finite elements on a mesh."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from extremal.domains import SHAPES, Domain, InCells, Mesh, reference_rule
from extremal.errors import ExtremalError, optional
from extremal.fields import Field
from extremal.files import storable
from extremal.optimize import Linear
from extremal.signature import Feature, multi_indices
from extremal.spaces.cellwise import Cellwise, Numbering
from extremal.spaces.forms import Form
from extremal.spaces.inverses import multigrid, sparse_lu
from extremal.spaces.maps import Map, Sparse, times
from extremal.spaces.space import LinearSpace

_DIRECT = {1: (np.inf, np.inf), 2: (10_000, 10**6), 3: (2_000, 50_000)}
"""By dimension, the most unknowns for which a sparse factorisation is quicker than multigrid, and is affordable."""


@storable
class ElementSpace(LinearSpace):
    """The unknowns of each field are its values at the nodes."""

    def __init__(self, mesh: Mesh, orders: dict[str, int], degree: int) -> None:
        skfem = optional("skfem", "mesh")
        if max(orders.values()) > 1:
            raise ExtremalError(
                "Elements have no second derivative across cells. Solve this functional on a Box, or write it with "
                "first derivatives of more fields."
            )
        if not hasattr(skfem, kind := f"Element{SHAPES[mesh.dim]}P{degree}"):
            raise ExtremalError(f"No element of degree {degree} in {mesh.dim}-D. Use 1 or 2, or on triangles up to 4.")
        element = getattr(skfem, kind)()
        self.mesh, self.degree = mesh, degree
        self.numbering = Numbering(skfem.Dofs(mesh.topology, element).element_dofs.T)
        self.numbers = self.numbering.numbers.numpy()
        self.powers = np.array(multi_indices(mesh.dim, degree))
        self.places = element.doflocs
        self.barycentric = np.column_stack([1 - self.places.sum(1), self.places])
        # On the unit simplex, the functions are `monomials @ nodal`, and `differences[j]` differentiates along axis j.
        self.nodal = torch.from_numpy(self._monomials(self.places)).inverse()
        lowered = self.powers[:, None, None] == self.powers[:, None] - np.eye(mesh.dim)
        self.differences = torch.from_numpy(lowered.all(-1) * self.powers).permute(2, 0, 1).double()
        super().__init__(mesh.rule(2 * degree), orders, [self.numbering.count] * len(orders))

    def _monomials(self, points: np.ndarray) -> np.ndarray:
        ladder = np.polynomial.polynomial.polyvander(points, self.degree)
        return np.prod([ladder[:, axis, powers] for axis, powers in enumerate(self.powers.T)], axis=0)

    @cached_property
    def nodes(self) -> InCells:
        cells, local = np.divmod(np.unique(self.numbers, return_index=True)[1], self.numbers.shape[1])
        points = np.einsum("pi,pij->pj", self.barycentric[local], self.mesh.vertices[self.mesh.cells[cells]])
        weights = self.numbering.gather(self._volumes.repeat_interleave(self.numbers.shape[1]))
        return InCells(self.mesh, cells, points, weights.numpy())

    @cached_property
    def _volumes(self) -> Tensor:
        return self.domain.weights.reshape(len(self.numbers), -1).sum(1)

    def build_map(self, feature: Feature, domain: Domain) -> Map:
        span = self.spans[feature.name]
        if not feature.order and domain is self.__dict__.get("nodes"):
            return Sparse(feature, span, sparse.eye_array(len(domain), format="csr"))
        if feature.order <= 1 and domain is self.domain:
            return self._cellwise(feature, reference_rule(self.mesh.dim, 2 * self.degree)[0])
        cells = self.mesh.locate(domain)
        entries = self._rows(self.mesh.reference(domain.points.numpy(force=True), cells), cells, feature)
        starts = np.arange(len(cells) + 1, dtype=np.int64) * self.numbers.shape[1]
        shape = (len(cells), span.stop - span.start)
        return Sparse(feature, span, sparse.csr_array((entries.ravel(), self.numbers[cells].ravel(), starts), shape))

    def _cellwise(self, feature: Feature, inner: np.ndarray) -> Cellwise:
        """A value or a first derivative, at the same points within each cell."""
        rows, factors = torch.from_numpy(self._monomials(inner))[None], self._volumes.new_ones(len(self.numbers), 1)
        if feature.order:
            rows, factors = rows @ self.differences, torch.tensor(self.mesh.inverses[:, feature.orders.index(1)])
        return Cellwise(feature, self.spans[feature.name], self.numbering, rows @ self.nodal, factors)

    def _rows(self, inner: np.ndarray, cells: np.ndarray, feature: Feature) -> np.ndarray:
        """A derivative of each function of a cell, at a point of it."""
        rows: Any = torch.from_numpy(self._monomials(inner))
        for axis in np.repeat(range(self.mesh.dim), feature.orders):
            slopes = torch.from_numpy(self.mesh.inverses[cells, axis])
            rows = sum(
                slope[:, None] * (rows @ matrix) for slope, matrix in zip(slopes.T, self.differences, strict=True)
            )
        return (rows @ self.nodal).numpy()

    def project(self, field: Field) -> Tensor:
        return field(self.nodes)[0].detach().cpu().double().T.flatten()

    def traces(self, facets: np.ndarray) -> list[Domain]:
        return [self.mesh.facet_rule(facets, 2 * self.degree)]

    def prescribe(self, feature: Feature, facets: np.ndarray, target: Field) -> tuple[Tensor, Tensor]:
        cells = self.mesh.facet_rule(facets, 1).owners.reshape(len(facets), -1)[:, 0]
        opposite = (self.mesh.cells[cells, :, None] != self.mesh.facets[facets, None]).all(2).argmax(1)
        chosen = np.unique(self.numbers[cells][np.abs(self.barycentric.T[opposite]) < 1e-12])
        points = InCells(self.mesh, self.nodes.owners[chosen], self.nodes.points.numpy()[chosen], np.ones(len(chosen)))
        return torch.from_numpy(chosen).long() + self.spans[feature.name].start, target(points).detach().flatten()

    def checkpoints(self) -> list[Domain]:
        """Above degree 1, a function can dip between its nodes, where the integrand is evaluated."""
        return [self.nodes] if self.degree == 1 else [self.nodes, self.domain]

    def exact(self, thorough: bool) -> bool:
        return self.size <= _DIRECT[self.mesh.dim][thorough]

    def invert(self, form: Form, free: Tensor, thorough: bool, jitter: float = 0.0) -> Linear | None:
        matrix = form.assembled(self.size)
        return sparse_lu(matrix, free, jitter) if self.exact(thorough) else multigrid(matrix, free)

    def multiply(self, form: Form, thorough: bool) -> Linear:
        if self.exact(thorough):
            return form.product
        matrix = form.assembled(self.size)
        return lambda x: times(matrix, x)

    def roughness(self, x: Tensor) -> float:
        """From how far the gradient at each node of each cell lies from its mean over the cells that meet there.

        That is the error of the gradient. The error of the values has a local part, which is smaller by the size of the
        cell, and a part that singular corners spread everywhere, which goes as its square.
        """
        dim, gather, (count, local) = self.mesh.dim, self.numbering.gather, self.numbers.shape
        volumes, errors = self._volumes[:, None].expand(-1, local) / local, []
        norms = {name: (volumes * x[span][self.numbering.numbers] ** 2).sum() for name, span in self.spans.items()}
        for name, norm in norms.items():
            maps = (self._cellwise(Feature(name, orders), self.places) for orders in multi_indices(dim, 1)[1:])
            slopes = torch.stack([each(x).view(count, local) for each in maps])
            means = torch.stack([gather(volumes * slope) for slope in slopes]) / gather(volumes)
            scatter = (volumes * (slopes - means[:, self.numbering.numbers]) ** 2).sum((0, 2))
            norm = norm.clamp_min(1e-8 * float(max(norms.values())) + 1e-300)
            near = (scatter @ self._volumes ** (2 / dim) / norm).sqrt() / (1 + self.degree)
            far = scatter.sum() / (volumes * slopes**2).sum().maximum(norm / self._volumes.sum() ** (2 / dim))
            errors.append(float(near + far))
        return max(errors)

    def recipe(self) -> dict[str, Any]:
        return {"mesh": self.mesh, "orders": self.orders, "degree": self.degree}
