"""Labelled functions, in memory and in files."""

from extremal.data.dataset import Dataset, known_entries, require_dataset
from extremal.data.generate import generate
from extremal.data.labels import LABELS, require_known
from extremal.data.layout import plain_arrays, write_dataset
from extremal.data.pairs import OperatorDataset
from extremal.data.samples import WINDOW_NUMBERS, Samples
from extremal.data.source import draw_given
from extremal.data.stored import read_dataset

__all__ = [
    "LABELS", "WINDOW_NUMBERS", "Dataset", "OperatorDataset", "Samples", "draw_given", "generate", "known_entries",
    "plain_arrays", "read_dataset", "require_dataset", "require_known", "write_dataset",
]  # fmt: skip
