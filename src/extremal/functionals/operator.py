"""An operator under an integral: the baseline that the Neural Integral Functional is held against."""

from typing import Any

import torch
from torch import Tensor

from extremal.domains import Domain, as_domain
from extremal.errors import ExtremalError, require
from extremal.fields import Arguments, bind
from extremal.files import storable
from extremal.functionals.base import Functional
from extremal.functionals.experience import Experience, Lesson, rms
from extremal.networks import gradient
from extremal.operators import Operator
from extremal.operators.sites import read_sites
from extremal.signature import Signature

_CHUNK_POINTS = 2**14
_TERMS = 12
_FAINT = 1e-2


@storable
class OperatorFunctional(Functional):
    """The integral of an operator's one output. Its input channels are the fields, then the given functions.

    The operator is shared, not copied, and the functional takes its dtype. It sees no derivative. `order` is that of
    the functional that it is to learn, and decides which boundary conditions `minimize` can hold.
    """

    terms: Tensor

    def __init__(self, operator: Operator, signature: Signature, *, order: int = 1) -> None:
        super().__init__(signature)
        require("operator", operator, Operator, "an operator such as ex.operators.FNO")
        wanted = (signature.dim, len(signature.fields + signature.given), 1)
        if (operator.dim, operator.in_channels, operator.out_channels, operator.out_dim) != (*wanted, signature.dim):
            raise ExtremalError(f"For {signature}, build the operator with dim, in_channels, out_channels = {wanted}.")
        self.operator, self.experience = operator, Experience(signature, signature.features(order))
        self.register_buffer("terms", torch.tensor(_TERMS))
        self.to(operator.device, operator.dtype)

    @property
    def orders(self) -> dict[str, int]:
        return dict.fromkeys(self.signature.fields, max(feature.order for feature in self.experience.features))

    def integrand(self, f: Any, domain: Domain, given: Any = None) -> Tensor:
        parts, sensors = bind(self.signature, f, domain, given).chunks(_CHUNK_POINTS), self._sensors(domain)
        return torch.cat([self.operator(sensors, self._inputs(part, sensors), domain)[..., 0] for _, part in parts])

    def derivative(self, f: Any, domain: Domain, given: Any = None) -> Tensor:
        """The gradient of the sum, divided by the weights. So at the outermost points it holds the boundary terms."""
        arguments, results = bind(self.signature, f, domain, given), []
        if self._sensors(domain) is not domain or not (domain.weights > 0).all():
            raise ExtremalError(
                "An operator's functional derivative needs positive weights, and exists only at the sensors if it has "
                "fixed ones. Pass such a domain, or use ex.NIF."
            )
        for _, part in arguments.chunks(_CHUNK_POINTS):
            inputs = self._inputs(part, domain)
            graph = torch.is_grad_enabled() and any(each.requires_grad for each in (inputs, *self.parameters()))
            with torch.inference_mode(False), torch.enable_grad():
                values, weights = inputs.clone().requires_grad_(), domain.weights.to(self.device, self.dtype)[:, None]
                (slopes,) = gradient(
                    (self.operator(domain, values, domain) * weights).sum(), [values], create_graph=graph
                )
            results.append(slopes[..., : arguments.f.channels].to(weights) / weights)
        return torch.cat(results)

    def _sensors(self, domain: Domain) -> Domain:
        own = self.operator.sensors
        return domain if own is None or own.matches(domain.points) else as_domain(own.points[0])

    def _inputs(self, arguments: Arguments, sensors: Domain) -> Tensor:
        fields = (arguments.f, *(arguments.given[name] for name in self.signature.given))
        return torch.cat([field(sensors).expand(len(arguments), -1, -1) for field in fields], -1)

    def observe(self, lesson: Lesson) -> None:
        """Take note of training data, as a NIF does."""
        arguments, labels = lesson.parts[0], lesson.labels
        if not self.operator.source.known:
            sensors = self._sensors(arguments.domain)
            inputs = self._inputs(arguments, sensors).detach()
            outputs = None if lesson.level is None else lesson.level.reshape(-1, 1, 1)
            self.operator.observe(read_sites("x", sensors), inputs, read_sites("y", arguments.domain), outputs)
            if "integrand" not in labels and "derivative" in labels:
                self.operator.output_scaling.scale.fill_(float(rms(labels["derivative"]) * inputs[..., 0].std()) or 1.0)
        if self.experience.blank:
            field = arguments.select(slice(512)).f(arguments.domain)[..., 0].detach()
            sizes = torch.linalg.svdvals((field - field.mean(0)) * arguments.domain.shares.sqrt().to(field))
            self.terms.fill_(round(float((sizes > _FAINT * sizes[0]).sum()) ** (1 / self.signature.dim)))
        self.experience.widen(lesson)

    @property
    def resolution(self) -> int:
        """As many as the training functions had of independent shapes. An operator does not resist shorter waves."""
        return max(int(self.terms), 3) + 2 * max(self.orders.values())

    def recipe(self) -> dict[str, Any]:
        return {"operator": self.operator, "signature": self.signature, "order": max(self.orders.values())}
