"""The suffixes under which other programs would expect a format that `save` and `generate` do not write."""

from pathlib import Path

from extremal.errors import ExtremalError

EXPORT_SUFFIXES = (".vtu", ".xdmf", ".csv", ".npz")
_OTHER_FORMAT_SUFFIXES = (".vtk", ".tsv", ".xlsx", ".npy", ".mat")


def check_native_suffix(path: Path) -> None:
    if path.suffix.lower() in EXPORT_SUFFIXES + _OTHER_FORMAT_SUFFIXES:
        raise ExtremalError(
            f"The suffix {path.suffix} belongs to another format. Use .safetensors, or .h5 for a dataset. "
            f"ex.export_result writes a solution or a flow as {', '.join(EXPORT_SUFFIXES)}"
        )
