"""Which column is the time, and in what unit."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from imported_logs import from_text, imported
from simtrue.logs.read import LogFile, runs_forward
from simtrue.settings import Time

STEPS = np.arange(40)
SECONDS = STEPS / 8
DURATIONS = np.random.default_rng(0).random(40)


def seconds_of(folder, name="run", **stated):
    """As a fit reads them."""
    return LogFile(folder / "out" / f"{name}.parquet", name).read(Time(**stated), [])[0]


@pytest.mark.parametrize(
    "columns",
    [
        {"Time [MS]": SECONDS * 1e3},
        {"timeMs": SECONDS * 1e3},
        {"time_usec": STEPS * 125_000},
        {"time_nsec": SECONDS * 1e9},
        {"time (min)": SECONDS / 60},
        {"time (s.ms)": SECONDS},
        {"loop_time": DURATIONS, "millis": STEPS * 125},
        {"solve_time": DURATIONS, "wall_time": 1.7e9 + SECONDS},
        {"t": DURATIONS, "elapsedTime": SECONDS},
        {"tv_sec": STEPS // 8, "tv_usec": STEPS % 8 * 125_000},
        {"time_sec": SECONDS, "time_nsec": STEPS * 125_000_000},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_the_time_is_found_with_its_unit(tmp_path, columns):
    from_text(tmp_path, pd.DataFrame(columns | {"q": DURATIONS}).to_csv(index=False))
    assert seconds_of(tmp_path) == pytest.approx(SECONDS, abs=1e-8)


def test_a_unit_that_the_user_states_too_counts_once(tmp_path):
    from_text(tmp_path, pd.DataFrame({"time_usec": STEPS * 125_000, "q": DURATIONS}).to_csv(index=False))
    assert seconds_of(tmp_path, unit="us") == pytest.approx(SECONDS)


@pytest.mark.parametrize(
    ("columns", "note"),
    [
        ({"loop_time": DURATIONS}, "does not rise"),
        ({"sim_time": SECONDS, "wall_time": 1.1 * SECONDS}, "For wall_time, use --time"),
    ],
)
def test_a_doubtful_choice_gets_a_note(tmp_path, columns, note):
    assert note in from_text(tmp_path, pd.DataFrame(columns | {"q": DURATIONS}).to_csv(index=False))[1]


def test_a_rate_goes_before_a_column_that_only_looks_like_a_time(tmp_path):
    from_text(tmp_path, pd.DataFrame({"robotTime": STEPS, "loop_time": DURATIONS}).to_csv(index=False), rate=8)
    assert seconds_of(tmp_path) == pytest.approx(SECONDS)


def test_noise_is_no_clock():
    assert not any(map(runs_forward, np.random.default_rng(0).random((10_000, 30))))


def test_simulinks_outputs(tmp_path):
    savemat(tmp_path / "run.mat", {"tout": SECONDS[:, None], "yout": np.c_[DURATIONS, DURATIONS]})
    imported(tmp_path, tmp_path / "run.mat")
    assert seconds_of(tmp_path) == pytest.approx(SECONDS)


@pytest.mark.parametrize("flaw", ["swapped", "missing", "nanoseconds"])
def test_a_groups_flawed_clock_is_still_its_own(tmp_path, flaw):
    late = 1.7e9 + SECONDS + 0.0625
    late[[3, 4]] = {"swapped": late[[4, 3]], "missing": np.nan}.get(flaw, late[[3, 4]])
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file["a/solve_time"] = DURATIONS
        file["a/stamp"] = file["a/x"] = 1.7e9 + SECONDS
        file["b/stamp"] = (late * 16).astype(int) * 62_500_000 if flaw == "nanoseconds" else late
        file["b/x"] = late
    frame = imported(tmp_path, tmp_path / "run.h5")[0]["run"]
    for column in ("a.x", "b.x"):
        own = frame.dropna(subset=column)
        assert len(own) >= 38 and own.time.tolist() == pytest.approx(own[column].tolist(), abs=1e-6)


def test_units_that_are_not_in_the_names_get_a_note(tmp_path):
    with h5py.File(tmp_path / "run.h5", "w") as file:
        file["a/time"] = file["a/x"] = SECONDS
        file["b/time"] = file["b/x"] = SECONDS * 1e3
        file["b/x"].attrs["units"] = np.bytes_("deg")
    notes = imported(tmp_path, tmp_path / "run.h5")[1]
    assert "b/x in deg" in notes and "'b.time' spans 4875 and 'a.time' 4.875" in notes
