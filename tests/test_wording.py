import pytest

from simtrue import wording


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (wording.number(9.403e-12), "0"),
        (wording.number(3.2e-5), "0.000032"),
        (wording.number(1234.56), "1235"),
        (wording.span([4e-9, 0.25]), "0 to 0.25"),
        (wording.span([1.34981, 1.35022]), "1.3498 to 1.3502"),
        (wording.span([0.05, 0.05]), "0.05"),
        (wording.percent(1e-4), "0.01%"),
        (wording.percent(0.537), "54%"),
        (wording.estimate(0.1153, [0.0, 0.585]), "0.1153 (0 to 0.585)"),
        (wording.estimate(0.3, [0.28, 0.32]), "0.3 ± 0.02"),
        (wording.sizes([0.019, 0.009], "rad"), "0.019 → 0.009 rad (1.1° → 0.52°)"),
    ],
)
def test_numbers_read_as_a_person_writes_them(found, expected):
    assert found == expected
