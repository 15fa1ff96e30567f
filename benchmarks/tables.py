"""`read_array` on large files, against the library that it calls. Each read runs in a process of its own."""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import python_calamine

import extremal as ex

COLUMNS = ["t", "x", "y", "z", "u", "v", "w", "p"]
BLOCK_ROW_COUNT = 20_000
REPEAT_COUNT = 7
TEXT_FORMS = {
    "comma": {"sep": ","},
    "semicolon, decimal comma": {"sep": ";", "decimal": ","},
    "spaces, title, units": {"sep": " "},
    "comma, 1% missing, empty rows": {"sep": ","},
}


def write_text_table(path, form, byte_count):
    """Return the options with which pandas reads the file."""
    generator = np.random.default_rng(0)
    values = generator.normal(size=(BLOCK_ROW_COUNT, len(COLUMNS)))
    if "missing" in form:
        values[generator.random(values.shape) < 0.01] = np.nan
    options = TEXT_FORMS[form]
    block = pd.DataFrame(values).to_csv(header=False, index=False, float_format="%.12g", **options)
    block += ",,,,,,,\n" * ("empty rows" in form)
    header = options["sep"].join(COLUMNS) + "\n"
    if "title" in form:
        header = "Run 7\n" + header + "s m m m m/s m/s m/s Pa\n"
        options = {"sep": r"\s+", "skiprows": 3, "header": None}
    with path.open("w", encoding="ascii") as stream:
        stream.write(header)
        stream.writelines([block] * round(byte_count / len(block)))
    return options


def read_with_pandas(path, options):
    return pd.read_csv(path, **options)


def read_with_calamine(path):
    sheet = python_calamine.CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    return sheet.to_python()[1:]


def read_status(key):
    return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text(encoding="ascii"))[1]) / 1e3


def measure_read(read, *arguments):
    """Return the seconds, the megabytes that the read adds at its peak, and the sum of its numbers."""
    Path("/proc/self/clear_refs").write_text("5", encoding="ascii")  # resets the peak
    initial_megabytes, start = read_status("VmRSS"), time.perf_counter()
    result = read(*arguments)
    seconds, megabytes = time.perf_counter() - start, read_status("VmHWM") - initial_megabytes
    return seconds, megabytes, np.nansum(np.asarray(result, float))


def measure_in_process(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as executor:
        return executor.submit(measure_read, *arguments).result()


def compare_readers(label, path, read_with_library, *arguments):
    rounds = [
        [measure_in_process(ex.read_array, path), measure_in_process(read_with_library, path, *arguments)]
        for _ in range(REPEAT_COUNT)
    ]
    (seconds, megabytes, checksum), (library_seconds, library_megabytes, library_checksum) = np.min(rounds, axis=0)
    np.testing.assert_allclose(checksum, library_checksum, rtol=1e-9)
    print(
        f"{label}, {path.stat().st_size / 1e6:.0f} MB: {seconds:.2f} s, {seconds / library_seconds:.2f} times the "
        f"library's; {megabytes:.0f} MB, {megabytes / library_megabytes:.2f} times"
    )
    path.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=1000)
    byte_count = parser.parse_args().megabytes * 1e6
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.txt")
        write_text_table(path, "comma", 2e6)
        ex.read_array(path)  # imports the readers before the forks
        for form in TEXT_FORMS:
            compare_readers(form, path, read_with_pandas, write_text_table(path, form, byte_count))
        generator = np.random.default_rng(0)
        np.save(path := path.with_suffix(".npy"), generator.random((int(byte_count / 64), 8)))
        compare_readers(".npy", path, np.load)
        frame = pd.DataFrame(generator.random((int(byte_count / 1e4), 8)), columns=COLUMNS)
        frame.to_excel(path := path.with_suffix(".xlsx"), index=False)
        compare_readers(".xlsx", path, read_with_calamine)
