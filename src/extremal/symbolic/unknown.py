"""A function in an integrand that a network stands for."""

import sympy as sp

from extremal.symbolic.smooth import StandIn


class NetworkCall(StandIn):
    """`NetworkCall(name, *orders, *inputs)`: a partial derivative of the function that the symbol `name` stands for."""

    @staticmethod
    def standard(name: sp.Symbol, *rest: sp.Expr) -> sp.Expr:
        orders, inputs = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        if not any(orders):
            return sp.Function(name.name)(*inputs)
        slots = [sp.Dummy(f"xi_{n + 1}") for n in range(len(inputs))]
        return sp.Subs(sp.Function(name.name)(*slots).diff(*zip(slots, orders, strict=True)), slots, inputs)

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        arguments = list(self.args)
        arguments[argindex - 1 - len(arguments) // 2] += 1
        return NetworkCall(*arguments)
