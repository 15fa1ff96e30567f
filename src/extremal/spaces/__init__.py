"""Trial spaces: the functions among which a minimum is sought, and the linear algebra that suits each kind."""

from extremal.spaces.choice import Elements, Spectral, Splines, first_spaces, require_trial
from extremal.spaces.forms import Form
from extremal.spaces.maps import Kronecker, Map, Table
from extremal.spaces.module import ModuleSpace
from extremal.spaces.product import Ladder, SpectralSpace, spectral_space
from extremal.spaces.space import LinearSpace, Space

__all__ = [
    "Elements",
    "Form",
    "Kronecker",
    "Ladder",
    "LinearSpace",
    "Map",
    "ModuleSpace",
    "Space",
    "Spectral",
    "SpectralSpace",
    "Splines",
    "Table",
    "first_spaces",
    "require_trial",
    "spectral_space",
]  # fmt: skip
