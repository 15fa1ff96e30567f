"""Stand-ins for smooth functions whose derivatives, as SymPy writes them, overflow, cancel or divide by zero."""

from collections.abc import Callable

import sympy as sp


class StandIn(sp.Function):
    """Takes the place of the SymPy function `standard`."""

    standard: Callable[..., sp.Expr]
    is_real = True

    @classmethod
    def eval(cls, *args: sp.Expr) -> sp.Expr | None:
        return cls.standard(*args) if all(arg.is_number for arg in args) else None


class Tanh(StandIn):
    standard = sp.tanh

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return TanhDerivative(*self.args)


class TanhDerivative(StandIn):
    @staticmethod
    def standard(x: sp.Expr) -> sp.Expr:
        return 1 - sp.tanh(x) ** 2

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -2 * Tanh(*self.args) * self


class Coth(StandIn):
    standard = sp.coth

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -(Csch(*self.args) ** 2)


class Sech(StandIn):
    standard = sp.sech

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -Tanh(*self.args) * self


class Csch(StandIn):
    standard = sp.csch

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -Coth(*self.args) * self


class Asinh(StandIn):
    standard = sp.asinh

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return InverseHypot(*self.args, 1)


class Acsch(StandIn):
    standard = sp.acsch

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -Tanh(self) / self.args[0]


class InverseHypot(StandIn):
    @staticmethod
    def standard(a: sp.Expr, b: sp.Expr) -> sp.Expr:
        return 1 / sp.sqrt(a**2 + b**2)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        a, b = self.args if argindex == 1 else self.args[::-1]
        return -ReciprocalRealPart(a, b) * self


class Atan2(StandIn):
    standard = sp.atan2

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        y, x = self.args
        return ReciprocalRealPart(x, y) if argindex == 1 else -ReciprocalRealPart(y, x)


class ReciprocalRealPart(StandIn):
    """The real part of `1/(a + I*b)`."""

    @staticmethod
    def standard(a: sp.Expr, b: sp.Expr) -> sp.Expr:
        return a / (a**2 + b**2)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        swapped = ReciprocalRealPart(*self.args[::-1])
        return swapped**2 - self**2 if argindex == 1 else -2 * swapped * self


class Lambert(StandIn):
    standard = sp.LambertW

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return 1 / (self.args[0] + sp.exp(self))


class SphericalBessel(StandIn):
    """It is `sinc` at order 0."""

    @staticmethod
    def standard(order: sp.Expr, x: sp.Expr) -> sp.Expr:
        if order == 0:
            return sp.sinc(x)
        if x.is_number and x.is_negative:  # SymPy evaluates jn there with the wrong sign
            return (-1) ** order * sp.jn(order, -x)
        return sp.jn(order, x)

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        n, x = self.args
        return (n * SphericalBessel(PreviousOrder(n), x) - (n + 1) * SphericalBessel(n + 1, x)) / (2 * n + 1)


class PreviousOrder(StandIn):
    """At order 0 the previous order has the coefficient zero, and must only be finite."""

    @staticmethod
    def standard(order: sp.Expr) -> sp.Expr:
        return sp.Max(order - 1, 0)


class SineIntegral(StandIn):
    standard = sp.Si

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return SphericalBessel(0, *self.args)


class FresnelSine(StandIn):
    standard = sp.fresnels

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.sin(FresnelPhase(*self.args))


class FresnelCosine(StandIn):
    standard = sp.fresnelc

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.cos(FresnelPhase(*self.args))


class FresnelPhase(StandIn):
    """Evaluated modulo `2*pi`."""

    @staticmethod
    def standard(x: sp.Expr) -> sp.Expr:
        return sp.pi * x**2 / 2

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.pi * self.args[0]


class GammaIntegrand(StandIn):
    """`x**exponent * exp(-x)`, in one piece, since either factor may overflow where the product does not."""

    @staticmethod
    def standard(exponent: sp.Expr, x: sp.Expr) -> sp.Expr:
        return x**exponent * sp.exp(-x)

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        exponent, x = self.args
        return exponent * GammaIntegrand(exponent - 1, x) - self


class LowerGamma(StandIn):
    standard = sp.lowergamma

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        order, x = self.args
        return GammaIntegrand(order - 1, x)


class UpperGamma(StandIn):
    standard = sp.uppergamma

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        order, x = self.args
        return -GammaIntegrand(order - 1, x)


class ExponentialIntegral(StandIn):
    standard = sp.Ei

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return -GammaIntegrand(-1, -self.args[0])


class GeneralizedExponentialIntegral(StandIn):
    standard = sp.expint

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        order, x = self.args
        return -GeneralizedExponentialIntegral(order - 1, x)


class Beta(StandIn):
    standard = sp.beta

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return BetaDerivative(*(self.args if argindex == 1 else self.args[::-1]))


class BetaDerivative(StandIn):
    """With respect to the first argument."""

    @staticmethod
    def standard(a: sp.Expr, b: sp.Expr) -> sp.Expr:
        return sp.beta(a, b) * (sp.polygamma(0, a) - sp.polygamma(0, a + b))

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        a, b = self.args
        variables = sp.symbols("a b", cls=sp.Dummy)
        product = Beta(*variables) * (sp.polygamma(0, variables[0]) - sp.polygamma(0, sum(variables)))
        return product.diff(variables[argindex - 1]).xreplace({variables[0]: a, variables[1]: b})


class Elliptic(StandIn):
    """`Elliptic(a, order, m)`: a derivative of the complete elliptic integral K if a is 1/2, or of E if it is -1/2."""

    @staticmethod
    def standard(a: sp.Expr, order: sp.Expr, m: sp.Expr) -> sp.Expr:
        if order == 0:
            return sp.elliptic_k(m) if a > 0 else sp.elliptic_e(m)
        coefficient = sp.pi / 2 * sp.rf(a, order) * sp.rf(sp.S.Half, order) / sp.factorial(order)
        return coefficient * sp.hyper([a + order, sp.S.Half + order], [1 + order], m)

    def fdiff(self, argindex: int = 3) -> sp.Expr:
        a, order, m = self.args
        return Elliptic(a, order + 1, m)


SMOOTH: dict[tuple[type, int], Callable[..., sp.Expr]] = {
    (sp.tanh, 1): Tanh,
    (sp.coth, 1): Coth,
    (sp.sech, 1): Sech,
    (sp.csch, 1): Csch,
    (sp.asinh, 1): Asinh,
    (sp.acsch, 1): Acsch,
    (sp.atan2, 2): Atan2,
    (sp.LambertW, 1): Lambert,
    (sp.sinc, 1): lambda x: SphericalBessel(0, x),
    (sp.jn, 2): SphericalBessel,
    (sp.Si, 1): SineIntegral,
    (sp.fresnels, 1): FresnelSine,
    (sp.fresnelc, 1): FresnelCosine,
    (sp.lowergamma, 2): LowerGamma,
    (sp.uppergamma, 2): UpperGamma,
    (sp.Ei, 1): ExponentialIntegral,
    (sp.expint, 2): GeneralizedExponentialIntegral,
    (sp.beta, 2): Beta,
    (sp.elliptic_k, 1): lambda m: Elliptic(sp.S.Half, 0, m),
    (sp.elliptic_e, 1): lambda m: Elliptic(-sp.S.Half, 0, m),
    (sp.factorial, 1): lambda x: sp.gamma(x + 1),
}
"""What takes the place of a function with that many arguments."""
