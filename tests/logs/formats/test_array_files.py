"""NPZ, MATLAB and HDF5 files."""

import h5py
import numpy as np
from scipy.io import savemat

from imported_logs import imported


def test_matlab_structs_and_hdf5(tmp_path):
    time = np.arange(5) / 10
    angles = np.arange(10.0).reshape(5, 2)
    savemat(tmp_path / "a.mat", {"log": {"t": time, "q": angles.T}, "note": "text"})
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["log/t"] = time
        file["log/q"] = angles
    for frame in imported(tmp_path, tmp_path / "a.mat", tmp_path / "b.h5")[0].values():
        np.testing.assert_array_equal(frame[["time", "log.q.0", "log.q.1"]], np.column_stack([time, angles]))


def test_matlab_version_7_3(tmp_path):
    """It is HDF5 behind a header of 512 bytes, with every array transposed."""
    with h5py.File(tmp_path / "run.mat", "w", userblock_size=512) as file:
        file["time"] = [[0, 0.5, 1]]
        file["log/q"] = [[1.0, 2, 3], [4, 5, 6], [7, 8, 9]]
    with (tmp_path / "run.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    frame = imported(tmp_path, tmp_path / "run.mat")[0]["run"]
    assert frame.time.tolist() == [0, 0.5, 1]
    assert frame["log.q.1"].tolist() == [4, 5, 6]


def test_edens_episodes_and_environments_and_no_pickle(tmp_path):
    random = np.random.default_rng(0)
    arrays = {"times": np.arange(6) / 50, "dof_names": np.array(["hip", "knee"]), "base_quat": random.random((6, 2, 4))}
    arrays |= {key: random.random((6, 2, 2)) for key in ("action", "dofs_pos", "dofs_vel")}
    episodes = {f"demo_{episode}/sysid/{key}": array for episode in (0, 1) for key, array in arrays.items()}
    np.savez_compressed(tmp_path / "e.npz", **episodes, trap=np.array([{"a": 1}], object))
    frames, notes = imported(tmp_path, tmp_path / "e.npz")
    assert set(frames) == {f"e/demo_{k}_env_{environment}" for k in (0, 1) for environment in (0, 1)}
    expected = [arrays["times"], arrays["action"][:, 1, 0], arrays["dofs_pos"][:, 1, 1], arrays["base_quat"][:, 1, 0]]
    np.testing.assert_array_equal(
        frames["e/demo_1_env_1"][["time", "ctrl.hip", "qpos.knee", "base_quat.w"]].T, expected
    )
    assert "pickled" in notes


def test_each_group_keeps_its_own_clock(tmp_path, monkeypatch):
    """Every signal equals its own stamps."""
    monkeypatch.setattr("simtrue.logs.formats.arrays.CHUNK_VALUES", 40)
    clocks = {"cmd": np.arange(50) / 100, "state": np.arange(50) / 100 + 0.007, "imu": np.arange(120) / 240}
    with h5py.File(tmp_path / "run.h5", "w") as file:
        for group, time in clocks.items():
            file[f"{group}/time"] = file[f"{group}/x"] = time
        file["state/solve_time"] = np.random.default_rng(0).random(50)
    frames, notes = imported(tmp_path, tmp_path / "run.h5")
    frame = frames["run"]
    assert frame.time.is_monotonic_increasing and "state.x on state.time" in notes
    for group, time in clocks.items():
        np.testing.assert_array_equal(frame[["time", f"{group}.x"]].dropna().T, [time, time])


def test_tables_and_struct_arrays_are_read_and_pictures_are_named(tmp_path):
    table = np.zeros(5, [("time", float), ("q", float, 2)])
    table["time"], table["q"] = np.arange(5) / 10, np.arange(10).reshape(5, 2)
    np.savez(tmp_path / "a.npz", log=table)
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["log"], file["camera"], file["gain"] = table, np.zeros((5, 24, 32, 3), np.uint8), 20.0
    savemat(tmp_path / "c.mat", {"log": table})
    signals = np.zeros((1, 2), [("values", "O"), ("label", "O")])
    signals[0, 0], signals[0, 1] = (table["q"][:, :1], "u"), (table["q"][:, 1:], "q")
    savemat(tmp_path / "scope.mat", {"s": {"time": table["time"][:, None], "signals": signals}})
    frames, notes = imported(tmp_path, *sorted(tmp_path.iterdir()))
    assert frames.pop("scope")["s.signals.q.values"].tolist() == [1, 3, 5, 7, 9]
    for frame in frames.values():
        np.testing.assert_array_equal(frame[["time", "log.q.1"]].T, [table["time"], table["q"][:, 1]])
    assert "pictures or too large to be signals: camera" in notes and "gain" in notes
