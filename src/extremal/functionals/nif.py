"""The Neural Integral Functional of Hu et al.: a pointwise network under an integral."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy as sp
import torch
from torch import Tensor, nn

from extremal.errors import ExtremalError, require
from extremal.files import storable
from extremal.functionals.convolved import Convolved
from extremal.functionals.experience import Experience, Lesson, rms
from extremal.functionals.invariants import Symmetry, evaluate, invariants, read_symmetry, role
from extremal.functionals.params import Constants, Params, kernel_weights
from extremal.functionals.pointwise import PointwiseFunctional
from extremal.functionals.streamed import streams_of
from extremal.networks import MLP, ConvexMLP, Scaling, Streams, check_network, default_hidden, has_closed_form
from extremal.signature import Feature, Signature, require_signature
from extremal.symbolic.convolution import Convolving, as_kernel, convolve
from extremal.symbolic.kernels import is_symmetric
from extremal.symbolic.lagrangian import Lagrangian
from extremal.symbolic.text import declare

_NEAR_LINEAR = 4


@storable
class NIF(PointwiseFunctional):
    """A learned integrand of the coordinates, the fields to derivative `order`, and the given functions to theirs.

    It also sees each field's convolution with each of `kernels`. With any `symmetry` it sees no coordinates, and under
    "reflection" or "rotation" only invariants. If `convex`, it is so in the fields, their derivatives and convolutions.

    The network is an MLP of the `hidden` widths, by default a small one that Gauss-Newton can fit to many digits. Or it
    is your own `network`: a smooth module from `(points, inputs)` to `(points, 1)`, which is converted to `dtype` in
    place. Unless `scaling` is off, the first fit standardises the network's inputs and output.
    """

    def __init__(
        self,
        signature: Signature,
        *,
        order: int = 1,
        given_order: int = 0,
        kernels: Any = (),
        symmetry: Symmetry | Sequence[Symmetry] | None = None,
        convex: bool = False,
        network: nn.Module | None = None,
        hidden: Sequence[int] | None = None,
        activation: Callable[[], nn.Module] | None = None,
        scaling: bool = True,
        dtype: torch.dtype = torch.float64,
    ) -> None:
        require_signature(signature)
        require("dtype", dtype, torch.dtype, "torch.float64 or torch.float32")
        require("convex", convex, bool, "True or False")
        group = read_symmetry(symmetry)
        kernels = [as_kernel(each) for each in (kernels if isinstance(kernels, list | tuple) else [kernels])]
        constants, convolutions = _convolutions(signature, kernels, group)
        super().__init__(
            signature, signature.features(order, given_order)[signature.dim if group else 0 :] + convolutions
        )
        self.constants, self.symmetry, self.scaling = constants, group, scaling
        varied = [feature in self.varied for feature in self.features]
        self.polynomials = [each for each in invariants(self.features, group) if not convex or role(each, varied)]
        inputs = len(self.polynomials)
        roles = [kind for each in self.polynomials if convex and (kind := role(each, varied))]
        self._squares = [n for n, kind in enumerate(roles) if kind == "square"]
        if network is not None and (convex or hidden is not None or activation is not None):
            raise ExtremalError(
                "hidden, activation and convex shape the default MLP. Pass them or a network, not both."
            )
        if convex and activation is not None:
            raise ExtremalError("A convex network has its own activation. Leave activation out.")
        if network is None:
            hidden = default_hidden(inputs) if hidden is None else hidden
            network = ConvexMLP(roles, hidden) if convex else MLP(inputs, hidden, activation=activation or nn.SiLU)
        require("network", network, nn.Module, "a torch.nn.Module")
        self.network, self.input_scaling, self.output_scaling = network, Scaling(inputs), Scaling(1)
        shape = {"convex": True, "hidden": hidden} if convex else {"network": network}
        self._recipe = {"order": order, "given_order": given_order, "kernels": kernels, "symmetry": group, **shape}
        self.experience = Experience(signature, self.features)
        self.to(dtype)
        if not convex:
            check_network(network, inputs, dtype)

    @property
    def inputs(self) -> list[str]:
        """What the network sees, in order."""
        symbols = [sp.Symbol(self.signature.describe(feature)) for feature in self.features]
        return [str(each).replace("**", "^") for each in evaluate(self.polynomials, symbols)]

    @property
    def params(self) -> Params:
        """The weights of its learned kernels."""
        return self.constants.params

    @property
    def fitted(self) -> bool:
        return not self.experience.blank

    def density(self, *values: Tensor) -> Tensor:
        inputs = self.input_scaling(torch.stack(torch.broadcast_tensors(*evaluate(self.polynomials, values)), -1))
        return self.output_scaling.inverse(self.network(inputs.flatten(end_dim=-2))).reshape(inputs.shape[:-1])

    @property
    def streamed(self) -> bool:
        """Whether derivatives can be carried forward through the network, which is quicker than autograd."""
        return type(self) is NIF and Streams.serve(self.network)

    def expressions(self, jet: Mapping[Feature, Tensor]) -> Sequence[Tensor]:
        if self.tracks(jet) or not (self.streamed and has_closed_form(self.network.get_submodule("activation"))):
            return super().expressions(jet)
        with torch.no_grad():
            columns = torch.broadcast_tensors(*[jet[feature] for feature in self.derivative_features])
            flat = dict(zip(self.derivative_features, map(torch.flatten, columns), strict=True))
            rows = streams_of(self, flat, True).outputs()[1:] * self.output_scaling.scale
        return rows.reshape(-1, *columns[0].shape).unbind()

    def observe(self, lesson: Lesson) -> None:
        """Take note of training data."""
        labels, table = lesson.labels, lesson.table
        if self.scaling and not self.fitted:
            self.input_scaling.standardise(evaluate(self.polynomials, [table[feature] for feature in self.features]))
            self.input_scaling.shift[self._squares] = 0
            self.output_scaling.standardise([self.output_scaling.shift if lesson.level is None else lesson.level])
            if "integrand" not in labels and "derivative" in labels:
                self.output_scaling.set(self.output_scaling.shift, rms(labels["derivative"]) / self._gain(table))
            if labels.keys() == {"value"}:
                # Few labels leave most of the network open. Close to linear, it fills that with the lowest powers.
                self.input_scaling.scale *= _NEAR_LINEAR
        self.experience.widen(lesson)

    def _gain(self, table: Mapping[Feature, Tensor]) -> Tensor:
        """The size of the FD of a sum of squares of the standardised features."""
        varied = self.varied
        scaling = Scaling(len(varied)).to(self.device)
        scaling.standardise([table[feature] for feature in varied])
        sizes = [
            rms(table[feature.differentiated(feature.orders)]) / scale**2 if feature.order else 1 / scale
            for feature, scale in zip(varied, scaling.scale, strict=True)
        ]
        return torch.stack(sizes).norm()

    def extra_repr(self) -> str:
        return f"inputs: {', '.join(self.inputs)}"

    def recipe(self) -> dict[str, Any]:
        return {"signature": self.signature, "scaling": self.scaling, **self._recipe}


def _convolutions(
    signature: Signature, kernels: Any, symmetry: Symmetry | None
) -> tuple[Constants, tuple[Feature, ...]]:
    """The weights of the learned kernels, and a feature for each kernel and field."""
    if not kernels:
        return Constants((), (), sp.Tuple()), ()
    if numbers := [kernel for kernel in kernels if kernel.is_number]:
        raise ExtremalError(f"kernels holds the number {numbers[0]}. For a width, write ex.Gaussian({numbers[0]}).")
    if len(set(kernels)) < len(kernels):
        raise ExtremalError("A kernel is listed twice. Give each learned kernel a name of its own.")
    axes, weights = declare(signature.coordinates), kernel_weights(sp.Tuple(*kernels))
    kernels = [k.xreplace({s: axis for s in k.free_symbols for axis in axes if s.name == axis.name}) for k in kernels]
    if unknown := sp.Tuple(*kernels).free_symbols - {*axes, *weights}:
        raise ExtremalError(
            f"A kernel holds the unknown {min(unknown, key=str)}. Write a number, or use ex.learned_kernel."
        )
    for kernel in kernels if symmetry in ("reflection", "rotation") else ():
        if not is_symmetric(kernel, axes):
            raise ExtremalError(
                f"The kernel {kernel} breaks the {symmetry} symmetry. It must depend on distance alone."
            )
    fields = declare(signature.fields, axes)
    lagrangian = Lagrangian(sum(convolve(kernel, field) for kernel in kernels for field in fields), fields, (), weights)
    constants = Constants(lagrangian.params, [weight.name for weight in weights], lagrangian.expression)
    constants.params.update(weights)
    zero = (0,) * signature.dim
    return constants, tuple(
        Feature(f"({kernel} * {field.name})", zero, Convolved(Convolving(kernel, field, zero), lagrangian, constants))
        for kernel in kernels
        for field in fields
    )
