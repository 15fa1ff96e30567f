"""A table gives the same numbers in every form that it is saved in, or an error that names the cause."""

import datetime
import itertools

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import extremal as ex

VALUES = np.array([[0.0, 1.5, -0.00225], [0.25, 1234.5, 3.0], [0.5, -0.125, 1e-30], [0.75, 12345.678, 5.5]])
HEADER = ["x", "u", "Temperature"]
NAN = np.nan
PREAMBLES = {
    "header": [HEADER],
    "title": [["Run 12 of 2024-03-01 at 300 K"], [], HEADER],
    "metadata": [["Sample", "A7"], ["Pressure", "101.3"], [""] * 3, HEADER],
    "units": [HEADER, ["m", "m/s", "K"]],
    "dimensionless_units": [HEADER, ["mm", "1", "-"]],
    "unknown_units": [HEADER, ["furlong", "knot", "degree"]],
    "units_in_header": [["X (m)", "U [m/s]", "TEMPERATURE (°C)"]],
    "rule": [HEADER, ["-----"] * 3],
    "comment": [["# saved 1.5 days ago"], ["# x", "u", "Temperature"]],
    "dimensions": [["4", "3"], HEADER],
}


def write_table(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def check_table(path):
    assert ex.read_array(path).flags.writeable
    np.testing.assert_array_equal(ex.read_array(path), VALUES, strict=True)
    for index, name in enumerate(HEADER):
        np.testing.assert_array_equal(ex.read_array(path, name), VALUES[:, index], strict=True)


@pytest.mark.parametrize("preamble", PREAMBLES)
def test_every_separator_and_decimal_mark_gives_the_same_numbers(preamble, tmp_path):
    for separator, decimal in itertools.product([",", ";", "\t", "|", " ", "   ", ", "], ".,"):
        quote = '"' if separator.strip() == decimal else ""
        rows = [[quote + repr(value).replace(".", decimal) + quote for value in row] for row in VALUES.tolist()]
        lines = [separator.join(row) for row in (*PREAMBLES[preamble], *rows[:2], [], [""] * 3, *rows[2:], [""] * 3)]
        check_table(write_table(tmp_path / "table.csv", "\n".join(lines)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"], ids=repr)
def test_encoding_and_line_ending_do_not_matter(encoding, newline, tmp_path):
    path = write_table(tmp_path / "TABLE.CSV", newline.join(["x;température", "0,5;2", "1;3", ""]), encoding)
    assert ex.read_array(path, "x").tolist() == [0.5, 1]
    assert ex.read_array(path, "Température").tolist() == [2, 3]
    assert ex.read_array(write_table(path, newline.join(["0.5,2", "1,3"]), encoding)).tolist() == [[0.5, 2], [1, 3]]


@pytest.mark.parametrize("preamble", PREAMBLES)
def test_spreadsheet_gives_the_same_numbers(preamble, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes, without numbers"])
    sheet = workbook.create_sheet("Data")
    rows = VALUES.tolist()
    for row in (
        *PREAMBLES[preamble],
        rows[0],
        [],
        rows[1],
        [str(value).replace(".", ",") for value in rows[2]],
        rows[3],
    ):
        sheet.append([None, *row])
    workbook.save(tmp_path / "TABLE.XLSX")
    check_table(tmp_path / "TABLE.XLSX")


def test_sheets_are_selected_by_name(tmp_path):
    workbook = openpyxl.Workbook()
    for name, rows in {
        "A": [["t", "u", "day"], [1, 2, datetime.date(2024, 1, 1)]],
        "B": [["t", "v"], [3, "#N/A"]],
    }.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path := tmp_path / "book.xlsx")
    for name, expected in {"u": [2], "A": [1, 2], "b/t": [3], "B": [3, NAN]}.items():
        np.testing.assert_array_equal(ex.read_array(path, name), expected)
    for name in (None, "t"):
        with pytest.raises(ex.ExtremalError, match="sheets A, B all match"):
            ex.read_array(path, name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1,5\n2,25\n", [[1, 5], [2, 25]]),
        ("1.5\n\n2.5\n", [1.5, 2.5]),
        ("1.5,2,\n3,4,\n", [[1.5, 2], [3, 4]]),
        ("a,b\n1,\nNaN,nan\n,\nNA,2\n-,N/A\n3,INF\n", [[1, NAN], [NAN, NAN], [NAN, 2], [NAN, NAN], [3, np.inf]]),
        ("a,b\nnan,nan\n1,2\n", [[NAN, NAN], [1, 2]]),
        ("a,b\n,1\n2,3\n4,5\n", [[NAN, 1], [2, 3], [4, 5]]),
        ("1.0D+01 2.5d-1\n\N{MINUS SIGN}3 +4E0\n", [[10, 0.25], [-3, 4]]),
        ('a,b\n"1,234.5",2\n"1,000",3\n', [[1234.5, 2], [1000, 3]]),
        ("a;b\n1.234,5;2\n1.000;3\n", [[1234.5, 2], [1000, 3]]),
        ("a;b\n1 234,5;2\n1\N{NO-BREAK SPACE}000;3\n", [[1234.5, 2], [1000, 3]]),
        ("a;b\n1,234;2,500\n3,125;4,000\n", [[1.234, 2.5], [3.125, 4]]),
        ("sep=;\na;b\n1;2\n3;4\n", [[1, 2], [3, 4]]),
        ("name,day,u\nA,2024-01-01,1.5\nB,2024-01-02,\nC,2024-01-03,2\n", [1.5, NAN, 2]),
        (",a,b\n0,1.5,2\n1,3,4\n", [[1.5, 2], [3, 4]]),
        (",0,1\n0,1.5,2\n1,3,4\n", [[1.5, 2], [3, 4]]),
        ('"a" "b"\n"1" 1.5 2\n"2" 3 4\n', [[1.5, 2], [3, 4]]),
        ("x,0.1,0.2\n1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        ("1.5,2\n# 9,9\n3,4\nEnd of data\n", [[1.5, 2], [3, 4]]),
        ("1.5 2 # first\n  # 9 9\n3 4\n", [[1.5, 2], [3, 4]]),
        ("1.5\t\t2\n12345.5\t3\n1\t\t4\n7777.5\t5\n", [[1.5, 2], [12345.5, 3], [1, 4], [7777.5, 5]]),
        ("1.5,2.5\n,\n,3.5\n,\n4.5,5.5\n", [[1.5, 2.5], [NAN, 3.5], [4.5, 5.5]]),
        ('12" pipe\na,b\n1.5,2\n3,4\n', [[1.5, 2], [3, 4]]),
        ("a;b\n0,5;-2.25e-3\n1,5;3\n", [[0.5, -0.00225], [1.5, 3]]),
        ("t u\n0 1.5\n1 2.5\n2 3.5\n", [[0, 1.5], [1, 2.5], [2, 3.5]]),
        ("# my data\n0 1.5 2\n1 2.5 3\n", [[0, 1.5, 2], [1, 2.5, 3]]),
        ("Results\n1,1.5\n2,3.5\n", [[1, 1.5], [2, 3.5]]),
        ("name,x\nSample 1,149.96\nSample 2,691.85\n", [149.96, 691.85]),
        ("name,x\nrun 10 a,1\nrun 20 a,3\n", [1, 3]),
        ("date\tx\n8 Jan 2024\t1.5\n9 Jan 2024\t3.5\n", [1.5, 3.5]),
        ("date;x\n08.01.2024;1,5\n09.01.2024;3,5\n", [1.5, 3.5]),
        ("1,5 200,5\n3,5 400,5\n", [[1.5, 200.5], [3.5, 400.5]]),
        ("x,y\n0,\n1,\n# a, b, c\n2,5.5\n3,6.5\n4,1\n", [[0, NAN], [1, NAN], [2, 5.5], [3, 6.5], [4, 1]]),
        ("1.5,2.5,start\n3.5,4.5,\n5.5,6.5,\n", [[1.5, 2.5], [3.5, 4.5], [5.5, 6.5]]),
        ("1.5 0.125-100\n3.5 0.25+101\n", [[1.5, 0.125e-100], [3.5, 0.25e101]]),
        ("n,x\na,1.5\n#b,9.5\nc,\n", [1.5, NAN]),
        ("x\ty\tz\n1\t2\t\n3\t\t4\n5\t6\t\n7\t\t8\n", [[1, 2, NAN], [3, NAN, 4], [5, 6, NAN], [7, NAN, 8]]),
        ('x\n1.5\n""\n2.5\n', [1.5, NAN, 2.5]),
        (",x,y\n2,1.5,2.5\n5,3.5,4.5\n", [[1.5, 2.5], [3.5, 4.5]]),
        ("x y\n1.5 2.5\n3.5 4.5\nEnd of data file\n", [[1.5, 2.5], [3.5, 4.5]]),
        ("0,0\n0.5,0.25\n0.75,0.5\n", [[0, 0], [0.5, 0.25], [0.75, 0.5]]),
        ("a,b\nTRUE,1\nfalse,2\n", [[1, 1], [0, 2]]),
        ("# 1.5\n" * 500 + "1.5 2\n3 4\n", [[1.5, 2], [3, 4]]),
        ("a;b\n" + "1;2\n" * 300 + "1.5;2,5\n", [[1, 2]] * 300 + [[1.5, 2.5]]),
    ],
    ids=lambda value: repr(value)[:30] if isinstance(value, str) else "",
)
def test_numeric_block(text, expected, tmp_path):
    np.testing.assert_array_equal(
        ex.read_array(write_table(tmp_path / "a.txt", text)), np.array(expected, float), strict=True
    )


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("u\n1,5\n2,25\n", None, "'1,5' is ambiguous.*decimal"),
        ("a\tb\n1,234\t2,500\n", None, "'1,234' is ambiguous.*decimal"),
        ("a;b\n1,5;2.5\n", None, "mixes decimal marks"),
        ("0,1,2\n0.5,1.5,2.5\n1.0,2.0,3.0\n", None, "Row 1 .* is ambiguous.*header"),
        ("2\n1.5,2,3\n4,5,6\n", None, "Row 1 .* is ambiguous.*header"),
        ("a,b\n1,2\n3,4x\n5,6\n", "b", "row 2 holds '4x' in the column b"),
        ("a,b\n1,oops\n3,4\n5,6\n", "b", "row 1 holds 'oops'"),
        ("about 0.5,2\n3.5,4\n5,6\n", None, "row 1 holds 'about 0.5'"),
        ("a,b\n1,2\n3,4\nTotal,6\n", "b", "row 3 holds 'Total'"),
        ("name,b\nA,2\nB,4\nMean,3\n", "b", "may be a summary"),
        ("a,b\n1,2\n3,4\n\nc,d\n5,6\n7,8\n", "a", "row 3 holds 'c'"),
        ("a,b\n1,20%\n3,40%\n", None, "column b holds '20%'"),
        ("a,b\n1,x\n3,y\n", "b", "column b holds text"),
        ("1.5 2 3\n4 5\n6 7 8\n", None, "row 2 has fewer than 3 values"),
        ("1.5,2\n" * 300 + "1,2,3\n", None, "Line 301 has 3 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "a", "Row 3 has 3 cells"),
        ("x\n1 234,5\n2 345,5\n", None, "thousands separator"),
        ("x\n1,234.5\n2,345.5\n", None, "thousands separator"),
        ("Test 3, Monday\nForce\n1,5\n2,25\n", None, "ambiguous.*decimal"),
        ("Run 3\n0,88\n0,11\n", None, "ambiguous.*decimal"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", None, "ambiguous.*decimal"),
        ("t,a,b\n0.0,#DIV/0!,#DIV/0!\n1,2,3\n4,5,6\n", "a", "row 1 holds '#DIV/0!'"),
        ("# t a b\n0.0 1.0 undefined\n1 2 3\n4 5 6\n", None, "row 1 holds 'undefined'"),
        ("0.0,ERR\n1.5,2.5\n3.5,4.5\n", None, "row 1 holds 'ERR'"),
        ("0,1\n1.5,2.5\n3.5,4.5\n", None, "ambiguous.*header"),
        ("name,400,500\na,1.5,2.5\nb,3.5,4.5\n", None, "ambiguous.*header"),
        (",10,20\n0.1,1.5,2.5\n0.2,3.5,4.5\n", None, "ambiguous.*header"),
        ("x,y\n1,5.0 m/s\n2,6.0 m/s\n", None, "holds '5.0 m/s'"),
        ("1.5 2.5\n3.5 4.5\n****** ******\n", None, r"row 3 holds '\*"),
        ("n,x\na,1.5\nb,3.5\nMean,2.5\nSD,1.4\n", None, "may be a summary"),
        ("a,b\n1,2\n", slice(5, 9), "selects none"),
        ("a,b\n1,2\n", [1.5], "name must be"),
        ("u,u\n1,2\n", "u", "'u' is ambiguous"),
        ("a,b\n1,2\n", "c", "no column 'c'. Its numeric columns are a, b"),
        ("a,b\n", None, "No row of numbers"),
        ("", None, "empty"),
        ("\x89PNG\0\0\0", None, "not a table"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_ambiguous_or_faulty_table_is_refused(text, name, message, tmp_path):
    with pytest.raises(ex.ExtremalError, match=message):
        ex.read_array(write_table(tmp_path / "a.csv", text), name)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("u\n1,5\n2,25\n", {"decimal": ","}, [1.5, 2.25]),
        ("1,5\n2,25\n", {"decimal": "."}, [[1, 5], [2, 25]]),
        ("1,5\n2,25\n", {"separator": ","}, [[1, 5], [2, 25]]),
        ("1,234\t2,500\n", {"decimal": "."}, [1234, 2500]),
        ("1.5:2\n", {"separator": ":"}, [1.5, 2]),
        ("0,1,2\n0.5,1.5,2.5\n", {"header": True}, [0.5, 1.5, 2.5]),
        ("0,1,2\n0.5,1.5,2.5\n", {"header": False}, [[0, 1, 2], [0.5, 1.5, 2.5]]),
    ],
    ids=range(7),
)
def test_option_resolves_an_ambiguity(text, options, expected, tmp_path):
    assert ex.read_array(write_table(tmp_path / "a.csv", text), **options).tolist() == expected


def test_columns_are_selected_by_name_index_list_or_slice(tmp_path):
    path = write_table(tmp_path / "a.csv", "label,t,T,u\ns,s,K,m\nA,1,2,3\nB,4,5,6\n")
    for name, expected in [("t", [1, 4]), ("T", [2, 5]), ("U", [3, 6]), (2, [3, 6]), ("-1", [3, 6])]:
        assert ex.read_array(path, name).tolist() == expected
    assert ex.read_array(path, ["u", 0, "u"]).tolist() == [[3, 1, 3], [6, 4, 6]]
    assert ex.read_array(path, slice(1, None), "x, batch").tolist() == [[2, 5], [3, 6]]
    assert ex.read_array(write_table(tmp_path / "u.txt", "1 2\n3 4"), "u").tolist() == [[1, 2], [3, 4]]


@given(arrays(float, st.tuples(st.integers(2, 5), st.integers(2, 4))), st.sampled_from(",;\t "))
def test_any_floats_round_trip_exactly(tmp_path, values, separator):
    values[-1, 0] = 0.5
    np.savetxt(tmp_path / "numpy.txt", values, delimiter=separator)
    np.testing.assert_array_equal(ex.read_array(tmp_path / "numpy.txt"), values, strict=True)
    frame = pd.DataFrame(values, columns=list("abcd")[: values.shape[1]])
    frame.to_csv(tmp_path / "pandas.csv", sep=";", decimal=",")
    np.testing.assert_array_equal(ex.read_array(tmp_path / "pandas.csv"), values, strict=True)


def test_frame_without_labels_in_a_spreadsheet(tmp_path):
    pd.DataFrame(VALUES).to_excel(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(ex.read_array(tmp_path / "a.xlsx"), VALUES, strict=True)


def test_long_table_keeps_every_row_across_blocks(tmp_path):
    lines = ["é,\N{MINUS SIGN}1.5,2", "# a, b, c, d", ",,", "ü,nan,3"] * 30_000
    path = write_table(tmp_path / "a.csv", "\n".join(["n,µ,v", *lines, "End of file"]))
    np.testing.assert_array_equal(ex.read_array(path, ["µ", "v"]), [[-1.5, 2], [NAN, 3]] * 30_000)
