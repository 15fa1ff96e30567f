"""Pointwise networks and their scaling. Nothing here knows a functional."""

from extremal.networks.activations import has_closed_form
from extremal.networks.convex import ConvexMLP, Role
from extremal.networks.mlp import MLP, default_hidden, widths
from extremal.networks.modes import evaluating, frozen, gradient, is_plain, pushforward
from extremal.networks.probe import check_network, find_kink
from extremal.networks.scaling import Scaling
from extremal.networks.series import Unit, series_of
from extremal.networks.streams import Streams

__all__ = [
    "MLP", "ConvexMLP", "Role", "Scaling", "Streams", "Unit", "check_network", "default_hidden", "evaluating",
    "find_kink", "frozen", "gradient", "has_closed_form", "is_plain", "pushforward", "series_of", "widths",
]  # fmt: skip
