"""Tables with a row per signal or per joint. Pandas makes them from wide ones."""

import numpy as np
import pandas as pd
import pytest

from imported_logs import from_text

TIME = pd.Index(np.arange(30) / 4, name="time")


def wide(parts, key="joint"):
    columns = pd.MultiIndex.from_product([parts, ["pos", "vel"]], names=[key, "field"])
    return pd.DataFrame(np.random.default_rng(0).integers(999, size=(30, len(columns))) / 8, TIME, columns)


@pytest.mark.parametrize("is_by_series", [False, True])
@pytest.mark.parametrize(("key", "parts"), [("joint", ["hip", "knee"]), ("motor_id", [1, 2, 7]), ("who", ["a", "b"])])
def test_a_second_key_keeps_signals_apart(tmp_path, key, parts, is_by_series):
    table = wide(parts, key)
    long = table.stack([key, "field"]).rename("value").reset_index()
    frame, _ = from_text(tmp_path, (long.sort_values([key, "field"], kind="stable") if is_by_series else long).to_csv())
    assert set(frame) - {"time"} >= {f"{part}.{field}" for part, field in table}
    for part, field in table:
        pd.testing.assert_series_equal(
            frame.set_index("time")[f"{part}.{field}"].dropna(), table[part, field], check_names=False
        )


def test_no_other_column_of_a_long_table_vanishes_in_silence(tmp_path):
    table = wide(["hip", "knee"], "name")
    long = table.stack("name").rename(columns={"pos": "value"}).reset_index()
    long = long.assign(unit="deg", phase=np.where(long.time % 2 < 1, "stance", "swing"), seq=long.index)
    frame, notes = from_text(tmp_path, long.to_csv(index=False))
    assert list(frame) == ["time", "hip", "hip.vel", "knee", "knee.vel"]
    np.testing.assert_array_equal(frame.iloc[:, 1:], table)
    assert "unit, phase, seq" in notes and "knee in deg" in notes


@pytest.mark.parametrize(("key", "parts"), [("joint", ["hip", "knee"]), ("CAN ID", [1, 2, 7])])
def test_a_row_per_joint_at_stamps_of_its_own(tmp_path, key, parts):
    table = wide(parts, key)
    long = table.stack(key).reset_index().rename(columns={"pos": "pos (deg)"})
    frame, _ = from_text(tmp_path, long.assign(time=long.time + long.index % len(parts) / 64).to_csv(index=False))
    assert frame.vel.tolist() == long.vel.tolist()
    for part in parts:
        np.testing.assert_array_equal(frame[[f"pos.{part} (deg)", f"vel.{part}"]].dropna(), table[part])


@pytest.mark.parametrize("numbers", [np.arange(30), np.arange(30) // 10, np.ones(30, int)])
def test_a_number_that_counts_or_lasts_is_no_key(tmp_path, numbers):
    frame, notes = from_text(tmp_path, pd.DataFrame({"id": numbers, "q": 1.5}, TIME).to_csv())
    assert list(frame) == ["time", "id", "q"] and not notes
