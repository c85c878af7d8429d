"""Two recordings that would get one name. Neither may be lost without a word."""

import json

import numpy as np
import pandas as pd
import pytest

import rigs
from imported_logs import EXPECTED, from_text, imported
from simtrue import InputError
from simtrue.logs.read import find_logs

LOG = rigs.pendulum_log(seconds=2)


@pytest.mark.parametrize(
    ("first", "second"), [("a.parquet", "a.pq"), ("a.PARQUET", "a.pq"), ("day/a.parquet", "day/a.pq")]
)
def test_logs_that_differ_only_in_their_suffix_are_refused(tmp_path, first, second):
    (tmp_path / "logs" / "day").mkdir(parents=True)
    for name in (first, second):
        LOG.to_parquet(tmp_path / "logs" / name)
    with pytest.raises(InputError, match=f"{first} and {second} would both be the log"):
        find_logs(tmp_path, "logs")


def test_logs_of_one_stem_in_two_folders_are_both_found(tmp_path):
    (tmp_path / "logs" / "a").mkdir(parents=True)
    for name in ("a.parquet", "a/a.pq"):
        LOG.to_parquet(tmp_path / "logs" / name)
    assert set(find_logs(tmp_path, "logs")) == {"a", "a/a"}


def test_episodes_of_two_files_with_one_name_are_refused(tmp_path):
    logs = {"a": LOG.assign(episode="b/1"), "a/b": LOG.assign(episode="1")}
    with pytest.raises(InputError, match="both have an episode that would be the log 'a/b/1'"):
        rigs.aligned(tmp_path, logs, time={"split_by": "episode"})


def test_zero_and_minus_zero_are_one_episode(tmp_path):
    log = LOG.assign(episode=np.where(LOG.time < 1, 0.0, -0.0))
    [segment] = rigs.aligned(tmp_path, log, time={"split_by": "episode"}, holdout=0).fit
    assert len(segment.time) == len(LOG)


def test_an_import_skips_no_parquet_file_for_its_suffix(tmp_path):
    folder = tmp_path / "raw"
    folder.mkdir()
    EXPECTED.to_parquet(folder / "a.parquet")
    EXPECTED.to_parquet(folder / "b.pq")
    frames, _ = imported(tmp_path, folder)
    pd.testing.assert_frame_equal(frames["b"], EXPECTED)

    EXPECTED.to_parquet(folder / "a.pq")
    with pytest.raises(InputError, match=r"a\.pq: it would become .*a\.parquet"):
        imported(tmp_path, folder)


def test_lists_of_records_with_one_name_are_refused(tmp_path):
    records = [{"time": 0, "q": 1}]
    document = {"left_arm": records, "left": {"arm": records}}
    with pytest.raises(InputError, match="both be the log 'left_arm'"):
        from_text(tmp_path, json.dumps(document), "run.json")


def test_episodes_of_two_groups_with_one_number_are_refused(tmp_path):
    keys = [f"{group}/demo_0/{name}" for group in ("train", "test") for name in ("time", "q")]
    np.savez(tmp_path / "run.npz", **dict.fromkeys(keys, np.arange(5.0)))
    with pytest.raises(InputError, match="'train/demo_0/time' and 'test/demo_0/time'"):
        imported(tmp_path, tmp_path / "run.npz")


def test_one_episode_may_have_its_signals_in_two_groups(tmp_path):
    keys = ["states/demo_0/time", "states/demo_0/q", "actions/demo_0/u"]
    np.savez(tmp_path / "run.npz", **dict.fromkeys(keys, np.arange(5.0)))
    frames, _ = imported(tmp_path, tmp_path / "run.npz")
    assert list(frames["run/demo_0"]) == ["time", "q", "u"]
