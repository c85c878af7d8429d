"""The manifest's schema, loading it, and drawing from it."""

import json

import jsonschema
import numpy as np
import pytest
from scipy import stats

import rigs
import simtrue
from rigs import fit
from simtrue import InputError
from simtrue.manifest.distribution import Distribution
from simtrue.manifest.schema import json_schema


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return fit(tmp_path_factory.mktemp("clean"))


def test_the_published_schema_is_current_and_holds(clean):
    published = json.loads((rigs.ROOT / "docs/manifest.schema.json").read_text())
    assert published == json_schema(), "run `make schema`"
    jsonschema.validate(dict(clean), published)


def test_samples_are_seeded_and_inside_their_ranges(clean):
    drawn = clean.sample(2000, seed=1)
    assert drawn.keys() == clean.parameters.keys()
    for name, entry in clean.parameters.items():
        assert entry["range"][0] <= drawn[name].min() <= drawn[name].max() <= entry["range"][1]
        np.testing.assert_array_equal(drawn[name][:], clean.sample(2000, seed=1)[name])


def test_the_sampler_draws_a_truncated_normal():
    law = Distribution(("a", "b"), np.zeros(2), np.array([-0.5, -9]), np.array([2.0, 9]), np.array([[1.0], [-2.0]]), ())
    drawn = law.sample(5000, np.random.default_rng(0))
    assert stats.kstest(drawn["a"], stats.truncnorm(-0.5, 2).cdf).pvalue > 0.01
    np.testing.assert_allclose(drawn["b"], -2 * drawn["a"])


@pytest.mark.parametrize("text", ["", "[]", '{"format": 99}'])
def test_a_file_that_is_no_manifest_is_refused(tmp_path, text):
    (tmp_path / "manifest.json").write_text(text)
    with pytest.raises(InputError, match=r"manifest\.json"):
        simtrue.manifest.load(tmp_path)
