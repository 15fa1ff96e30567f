"""Users' own arrays, from tables and from the files of NumPy, MATLAB, HDF5 and NetCDF."""

from extremal.arrays.reading import list_arrays, read_array

__all__ = ["list_arrays", "read_array"]
