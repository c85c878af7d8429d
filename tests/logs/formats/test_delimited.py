"""CSV and its kin."""

import array
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from imported_logs import CLEAN, EXPECTED, from_text
from saved_tables import saved_table
from simtrue import InputError
from simtrue.logs.formats import delimited
from simtrue.logs.formats.chunks import Source


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ",").encode("utf-8-sig"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.25", '"1,234.25"').replace("-2", "−2"),
        CLEAN.replace(",\n", ",NA\n").replace(",", "   "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        ("Prüfstand 3, run 12\n\n" + CLEAN).encode("cp1252"),
        "Operator,Jane,\nRate,1000,\n,,\n" + CLEAN,
        "sep=,\n# comment\n" + CLEAN.replace("1.0,", "time,q,u\n1.0,"),
        CLEAN + "1.5,0.2",
        CLEAN + "\0" * 40,
        CLEAN + "End of export\n",
        CLEAN.rstrip(),
        "time,q,u\n0.0,1.5,-2\n0.5,1234.25,#DIV/0!\n1.0,-0.125,4\n",
        "time,field,value\n0,q,1.5\n0,u,-2\n0.5,q,1234.25\n1,u,4\n1,q,-0.125\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    pd.testing.assert_frame_equal(from_text(tmp_path, text)[0], EXPECTED)


def test_random_mixes_of_the_ways_to_save_a_table(tmp_path):
    for seed in range(120):
        saved = saved_table(seed)
        (tmp_path / "run.csv").write_bytes(saved.content)
        [(_, table)] = delimited.read(Source(tmp_path / "run.csv", tmp_path))
        expected = pd.DataFrame(saved.columns, dtype=float)
        pd.testing.assert_frame_equal(table.to_pandas()[expected.columns], expected, check_exact=True, obj=str(seed))


@pytest.mark.parametrize(
    "text",
    [
        "time q u\n0,0      1,5   -2\n0,5  1234,25   NA\n1,0   -0,125    4\n",
        "time\tq u\n0.0\t1.5 -2\n0.5\t1234.25 nan\n1.0\t-0.125 4\n",
        "# time q u\n0.0 1.5 -2\n0.5 1234.25 nan\n1.0 -0.125 4\n",
    ],
)
def test_columns_between_blanks(tmp_path, text):
    pd.testing.assert_frame_equal(from_text(tmp_path, text)[0], EXPECTED)


def test_units_under_a_header_that_is_a_comment(tmp_path):
    frame, _ = from_text(tmp_path, "# time qpos.a\nms deg\n0 180\n250 90\n")
    assert frame[["time", "qpos.a"]].iloc[1].tolist() == pytest.approx([0.25, np.pi / 2])


def test_numbers_above_the_header_get_a_note(tmp_path):
    frame, notes = from_text(tmp_path, "gains,20,1.5\n" + CLEAN)
    assert len(frame) == 3 and "begin on line 3" in notes


def test_a_nul_in_a_number_is_named_with_its_line(tmp_path):
    with pytest.raises(InputError, match=r"line 52: '1\\x005' under 'q'"):
        from_text(tmp_path, "time,q\n" + "0.5,1.5\n" * 50 + "1,1\x005\n2,1\n")


def test_utf_8_after_a_long_run_of_ascii(tmp_path):
    frame, _ = from_text(tmp_path, "time,q,note\n" + f"0,1,{'x' * 9000}\n" * 30 + "1,−2,größe\n")
    assert frame[["q", "note"]].iloc[-1].tolist() == [-2, "größe"]


def test_a_terminal_that_lacks_a_character_stops_nothing(tmp_path):
    (tmp_path / "log.csv").write_text(CLEAN.replace("q", "角度"), encoding="utf-8")
    command = [sys.executable, "-m", "simtrue_flows", "import", "log.csv", "--to", "logs"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"\u89d2" in printed


@pytest.mark.parametrize("shift", [0, 1])
def test_utf_8_is_known_wherever_its_first_block_ends(tmp_path, shift):
    frame, _ = from_text(
        tmp_path, f"time,größe,note{'s' * shift}\n" + "".join(f"{k},1,{'ü' * 999}\n" for k in range(120))
    )
    assert "größe" in frame


def test_units_in_the_header_or_under_it(tmp_path):
    frame, _ = from_text(tmp_path, "Time,qpos.a,Angle\nms,deg,deg\n0,180,1\n250,90,2\n")
    assert frame[["time", "qpos.a", "Angle (deg)"]].to_numpy() == pytest.approx(
        np.array([[0, np.pi, 1], [0.25, np.pi / 2, 2]])
    )


def test_a_row_that_starts_with_a_spreadsheets_error_is_no_comment(tmp_path):
    assert from_text(tmp_path, "q,time\n#N/A,0\n1,1\n#DIV/0!,2\n3,3\n")[0].time.tolist() == [0, 1, 2, 3]


def test_iso_and_epoch_times_keep_their_nanoseconds(tmp_path):
    frame, _ = from_text(tmp_path, "stamp;q\n2026-03-01T12:00:00.000000001+01:00;1\n2026-03-01 11:00:00,5Z;2\n")
    assert frame.time.diff()[1].value == 499_999_999
    frame, _ = from_text(tmp_path, "time,q\n1790000000000000001,1\n1790000000000000002,2\n", force=True)
    assert frame.time.tolist() == [1790000000000000001, 1790000000000000002]


@pytest.mark.parametrize(("step", "is_noted"), [(0.01 / 86400, True), (0.001, False)])
def test_times_that_could_be_a_spreadsheets_days_get_a_note(tmp_path, step, is_noted):
    _, notes = from_text(tmp_path, "time,q\n" + "".join(f"{46027.5 + k * step!r},1\n" for k in range(9)))
    assert ("spreadsheet's days" in notes) == is_noted


def test_a_file_without_a_header_has_its_time_first(tmp_path):
    without_header = CLEAN.partition("\n")[2]
    frame, _ = from_text(tmp_path, without_header)
    assert frame.time.tolist() == [0, 0.5, 1]


def test_chunks_do_not_show(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_VALUES", 1)
    pd.testing.assert_frame_equal(from_text(tmp_path, CLEAN.replace("0.0", "0"))[0], EXPECTED)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("header.stamp.sec,header.stamp.nanosec,q", "{s},{ns},1"),
        ("", "{s},{ns},,1.5"),
        ("%time,field.header.seq,field.header.stamp,q", "{arrival},7,{s}{ns:09},1"),
        ("time,stamp_secs,header/stamp/secs,header/stamp/nsecs", "{arrival},0,{s},{ns}"),
    ],
)
def test_a_ros_stamp_is_whole_and_comes_before_the_time_of_arrival(tmp_path, header, row):
    stamps = 1_790_000_000 * 10**9 + 400_000_001 * np.arange(4)
    rows = [row.format(s=ns // 10**9, ns=ns % 10**9, arrival=ns + 5000 * k) for k, ns in enumerate(stamps.tolist())]
    assert from_text(tmp_path, "\n".join([header, *rows, ""]))[0].time.astype("int64").tolist() == stamps.tolist()


def test_units_as_people_spell_them(tmp_path):
    frame, _ = from_text(tmp_path, "Time (msec),qvel.a (RPM),qvel.b (deg/sec),qpos.a [Degrees]\n500,30,180,180\n")
    assert frame[["time", "qvel.a", "qvel.b", "qpos.a"]].iloc[0].tolist() == pytest.approx([0.5, *[np.pi] * 3])


def test_numbers_after_a_run_of_odd_cells_are_numbers(tmp_path):
    frame, notes = from_text(tmp_path, "time,q\n" + "".join(f"{k},{k if k > 20 else 'init'}\n" for k in range(99)))
    assert frame.q.dropna().tolist() == list(range(21, 99)) and "'init'" in notes


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "spelled",
    [
        np.ndarray.tolist,
        list,
        tuple,
        str,
        repr,
        lambda row: array.array("d", row),
        lambda row: f"tensor({row.tolist()}, device='cuda:0', dtype=torch.float64)",
    ],
)
def test_arrays_that_pandas_saved_as_text(tmp_path, spelled, separator):
    """NumPy prints rows this long over several lines."""
    values = np.random.default_rng(0).integers(-999, 999, (3, 70, 24)) / 64
    table = pd.DataFrame({name: list(map(spelled, rows)) for name, rows in zip("qvu", values, strict=True)})
    frame, _ = from_text(tmp_path, table.assign(time=table.index / 4).to_csv(index=False, sep=separator))
    np.testing.assert_array_equal(frame.filter(like="."), np.hstack(values))


def test_brackets_in_a_header_make_no_arrays(tmp_path):
    frame, _ = from_text(tmp_path, "time,q(1),q(2),q[3]\n[s],[1],[1],[1]\n0,1,2,3\n1,4,5,6\n")
    assert frame.iloc[:, -3:].to_numpy().tolist() == [[1, 2, 3], [4, 5, 6]]


def test_one_signal_in_two_units_keeps_both(tmp_path):
    frame, _ = from_text(tmp_path, "time,qpos.a (deg),qpos.a (rad)\n0,180,3\n")
    assert frame.iloc[0].tolist() == pytest.approx([0, np.pi, 3])


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("time,q,u\n0,1,(1.5)\n1,2,(2.5)\n", "'u' stays text, since '(1.5)' is no plain number."),
        ("time,q,u\n0,1,1.5-\n1,2,2.5-\n", "'u' stays text, since '1.5-' is no plain number."),
        ("time,q,u\n0,1,12 V\n1,2,11 V\n", "'u' stays text, since '12 V' is no plain number."),
        ("q,u,time\n1,2,\n3,4,\n", "There are no values under time."),
        ("time,q,mode\n0,1,idle\n1,2,run2\n", ""),
    ],
)
def test_a_column_that_gives_no_numbers_has_a_note_unless_it_is_words(tmp_path, text, told):
    assert from_text(tmp_path, text)[1] == told


def test_a_bad_cell_is_named_with_its_line_below_irregular_rows(tmp_path):
    text = 'time,q,note\n0,1,a\n\n# paused,,\n1,2, "two\nlines"\n2,3\ntime,q,note\n3,0x1F,b\n4,5,c\n'
    with pytest.raises(InputError, match="line 9: '0x1F' under 'q' is no number"):
        from_text(tmp_path, text)


def test_text_keeps_its_quotes_its_separators_and_words_such_as_none(tmp_path):
    frame, _ = from_text(tmp_path, 'time,q,note\n0,NA,none\n1,2, "a, ""b"""\n2,3,wheel 5"\n3,4, idle \n')
    assert frame.note.tolist() == ["none", 'a, "b"', 'wheel 5"', "idle"]
