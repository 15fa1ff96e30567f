"""Atomic writes, the two file formats, and objects as configuration plus tensors. Nothing here knows a class."""

from extremal.files.atomic import Path, as_path, named, publish, replacing
from extremal.files.recipes import ACTIVATIONS, Recorded, storable

__all__ = ["ACTIVATIONS", "Path", "Recorded", "as_path", "named", "publish", "replacing", "storable"]
