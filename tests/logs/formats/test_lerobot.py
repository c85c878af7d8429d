"""LeRobot data sets."""

import json

import pandas as pd
import pytest

from imported_logs import imported


@pytest.mark.parametrize("version", [2, 3])
def test_lerobot(tmp_path, version):
    root = tmp_path / "set"
    names = {"motors": ["pan", "lift"]} if version == 2 else ["pan", "lift"]
    (root / "meta").mkdir(parents=True)
    (root / "data/chunk-000").mkdir(parents=True)
    (root / "meta/info.json").write_text(
        json.dumps({"fps": 30, "features": {"action": {"dtype": "float32", "names": names}}})
    )
    frame = pd.DataFrame(
        {"episode_index": [0, 0, 1, 1, 1], "frame_index": [0, 1, 0, 1, 2], "action": [[k, -k] for k in range(5)]}
    )
    frame["timestamp"] = (frame.frame_index / 30).astype("float32")
    files = [episode for _, episode in frame.groupby("episode_index")] if version == 2 else [frame]
    for k, part in enumerate(files):
        part.to_parquet(root / f"data/chunk-000/file-{k}.parquet", index=False)
    assert "frame ÷ fps" in imported(tmp_path, root)[1]
    frames, notes = imported(tmp_path, root, rate=25, force=True)
    assert frames["set/episode_000001"][["time", "action.lift"]].to_dict("list") == {
        "time": [0, 0.04, 0.08],
        "action.lift": [-2, -3, -4],
    }
    assert not notes
