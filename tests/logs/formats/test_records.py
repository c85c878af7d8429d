"""JSON and JSON Lines."""

import json

import pandas as pd
import pytest

from imported_logs import EXPECTED, from_text
from simtrue.logs.formats import chunks, records

RECORDS = [{"time": 0.0, "q": 1.5, "u": -2}, {"time": 0.5, "q": 1234.25}, {"u": 4, "time": 1, "q": -0.125}]
RECORDS_AS_TEXT = [
    {"time": "0.0", "q": "1.5", "u": "-2"},
    {"time": "0.5", "q": "1234.25", "u": "n/a"},
    {"time": "1", "q": "-0.125", "u": "4"},
]
JSONS = {
    "utf-8-sig": json.dumps(RECORDS).encode("utf-8-sig"),
    "utf-16": json.dumps({"größe": RECORDS}, ensure_ascii=False).encode("utf-16"),
    "list": json.dumps(RECORDS),
    "text": json.dumps(RECORDS_AS_TEXT),
    "wrapped": json.dumps({"mass": 1, "entries": RECORDS}, indent=1),
    "lines": "\n".join(map(json.dumps, RECORDS)) + '\n{"time": 1.5, "q',
}


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("form", JSONS)
def test_json_records(tmp_path, monkeypatch, form, streamed):
    monkeypatch.setattr(records, "_STREAM_ABOVE", 0 if streamed else 10**6)
    monkeypatch.setattr(chunks, "CHUNK_VALUES", 1 if streamed else 10**6)
    pd.testing.assert_frame_equal(from_text(tmp_path, JSONS[form], "run.json")[0], EXPECTED)


@pytest.mark.parametrize("orient", ["columns", "split", "records"])
def test_json_as_pandas_writes_it(tmp_path, orient):
    frame, _ = from_text(tmp_path, EXPECTED.to_json(orient=orient), "run.json")
    pd.testing.assert_frame_equal(frame[EXPECTED.columns], EXPECTED)


def test_a_list_that_describes_the_robot_is_left_out(tmp_path):
    frame, notes = from_text(tmp_path, json.dumps({"columns": [{"name": "q"}], "data": RECORDS}), "run.json")
    pd.testing.assert_frame_equal(frame, EXPECTED)
    assert "no time: columns" in notes
