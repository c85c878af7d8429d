from hypothesis import given
from hypothesis import strategies as st
from mlflow.utils.validation import _validate_metric_name

from simtrue_flows.tracking.contents import safe_key


@given(st.text("ab/.[]é́<* 腕", min_size=1, max_size=8), st.text("ab/.[]é́<* 腕", min_size=1, max_size=8))
def test_any_name_becomes_a_key_of_its_own_that_mlflow_accepts(one, other):
    _validate_metric_name(safe_key(one))
    assert (safe_key(one) == safe_key(other)) == (one == other)
