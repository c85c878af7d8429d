"""What holds for an import of any format."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from imported_logs import CLEAN, from_text, imported
from released_surface import invoke
from simtrue import InputError


def test_files_without_a_clock_are_put_side_by_side(tmp_path):
    for name, text in {"arm_pos.csv": "a,b\n1,2\n3,4\n", "arm_tau.csv": "a,b\n5,6\n7,8\n"}.items():
        (tmp_path / name).write_text(text)
    frames, _ = imported(tmp_path, tmp_path / "arm_pos.csv", tmp_path / "arm_tau.csv", rate=4)
    assert frames["arm"].to_dict("list") == {
        "time": [0, 0.25],
        "pos.a": [1, 3],
        "pos.b": [2, 4],
        "tau.a": [5, 7],
        "tau.b": [6, 8],
    }


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("run.csv", CLEAN.replace("1234.25", "oops"), "line 3: 'oops' under 'q'"),
        ("run.csv", "time;q\n0;1,234\n1;2,500\n", "--decimal"),
        ("run.csv", "a,b\n1,2\n1,2\n", "--rate"),
        ("run.csv", "time,q\n01/02/2026 10:00:00,1\n", "ISO 8601"),
        ("run.csv", "", "no row of numbers"),
        ("run.csv", "time" + ",c" * 6000 + "\n" + "0" + ",1" * 6000 + "\n", "5,000 columns"),
        ("run.jsonl", '{"t": 0}\nnonsense\n{"t": 1}\n', "line 2: 'nonsense' is not JSON"),
        ("run.json", '[{"t": 0},\n// a remark\n{"t": 1}]', "line 2: '// a remark' is not JSON"),
        ("run.json", '[{"t": 0}, ', "ends too soon"),
        *(
            (f"run.{suffix}", "nonsense" * 40, rf"run\.{suffix}")
            for suffix in ("npz", "mat", "bag", "mcap", "ulg", "json", "h5", "parquet", "xls")
        ),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_source_is_named_and_nothing_is_written(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        from_text(tmp_path, text, name)
    assert not list(tmp_path.glob("out/*"))


def test_an_existing_log_is_not_replaced_unasked(tmp_path):
    from_text(tmp_path, CLEAN)
    from_text(tmp_path, CLEAN)
    with pytest.raises(InputError, match="--force"):
        from_text(tmp_path, CLEAN.replace("1.5", "7"))


def test_real_recordings_import_whole(tmp_path, shared):
    folder = shared / "formats"
    frames, _ = imported(tmp_path, folder, rate=5000)
    pendulum = pd.read_csv(folder / "double_pendulum.csv")
    pd.testing.assert_frame_equal(frames["double_pendulum"], pendulum)
    np.testing.assert_array_equal(frames["tx40"].filter(like="torques."), pd.read_csv(folder / "tx40_torques.csv"))
    entries = pd.DataFrame(json.loads((folder / "xl330_lift_and_drop.json").read_text())["entries"]).astype(float)
    pd.testing.assert_frame_equal(frames["xl330_lift_and_drop"].drop(columns="time"), entries)


def test_parquet_at_any_depth(tmp_path):
    picture = [[0] * 40] * 40
    row = {"time": 0.5, "arm": {"state": {"q": [1, 2]}}, "motors": [{"u": 3}], "grid": [[4], [5]], "depth": picture}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "run.parquet")
    frames, notes = imported(tmp_path, tmp_path / "run.parquet")
    assert frames["run"].iloc[0].to_dict() == {
        "time": 0.5,
        "arm.state.q.0": 1,
        "arm.state.q.1": 2,
        "motors.0.u": 3,
        "grid.0.0": 4,
        "grid.1.0": 5,
    }
    assert "'depth' was left out" in notes


def test_the_files_of_a_folder_that_are_not_read_are_named(tmp_path):
    (tmp_path / "raw/old").mkdir(parents=True)
    for name in ("a.csv", "b.xlsx", "old/c.pkl", ".DS_Store"):
        (tmp_path / "raw" / name).write_text(CLEAN)
    (tmp_path / "raw/d.csv").symlink_to("a.csv")
    printed = " ".join(invoke(tmp_path, "import raw --to raw/logs").split())
    assert "kind: raw/d.csv, raw/b.xlsx, raw/old/c.pkl." in printed
