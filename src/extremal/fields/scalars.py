"""Numbers that belong to a whole function, such as its temperature."""

from typing import Any

from torch import Tensor

from extremal.domains import Domain, as_tensor
from extremal.errors import ExtremalError
from extremal.fields.field import Field, Index
from extremal.files import storable
from extremal.signature import Orders


@storable
class Scalars(Field):
    """One number for each function of a batch, to pass in `given`. It is differentiable in them."""

    channels = 1

    def __init__(self, values: Any, dim: int = 1) -> None:
        self.values, self.dim = as_tensor("The scalars", values), dim
        if not self.values.numel() or self.values.shape[1:] not in ((), (1,)):
            raise ExtremalError(
                f"Scalars are one number for each function; got shape {tuple(self.values.shape)}. Pass values at "
                "points as ex.Sampled(values, domain)."
            )
        self.values = self.values.reshape(-1)

    def __len__(self) -> int:
        return len(self.values)

    def select(self, index: Index) -> Field:
        return Scalars(self.values[index], self.dim)

    def partial(self, domain: Domain, orders: Orders) -> Tensor:
        return (self.values * (not any(orders)))[:, None, None].expand(-1, len(domain), 1)

    def recipe(self) -> dict[str, Any]:
        return {"values": self.values, "dim": self.dim}
