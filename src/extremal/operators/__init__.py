"""Neural operators, each called as `v = operator(x, u, y)`. That interface is the one of the continuiti library."""

from extremal.operators.base import Operator
from extremal.operators.belnet import BelNet
from extremal.operators.deeponet import DeepONet, MIONet
from extremal.operators.dense import DenseNO
from extremal.operators.fourier import FNO
from extremal.operators.graph import GNO
from extremal.operators.low_rank import LowRankNO
from extremal.operators.pod import PODDeepONet

__all__ = ["FNO", "GNO", "BelNet", "DeepONet", "DenseNO", "LowRankNO", "MIONet", "Operator", "PODDeepONet"]
