import pytest

from everypage.model.duration import parse_seconds
from everypage.model.errors import BadInput


@pytest.mark.parametrize(
    ("value", "seconds"),
    [(2, 2), ("0.5", 0.5), ("500ms", 0.5), ("1h 30m", 5400), ("6H", 21_600), ("2 days", 172_800)],
)
def test_durations_become_seconds(value, seconds):
    assert parse_seconds(value) == seconds


@pytest.mark.parametrize(
    "value", ["", "6M", "1h30", "1,5s", "-1s", -1, "nan", "inf", 10**400, True]
)
def test_unclear_or_impossible_durations_are_refused(value):
    with pytest.raises(BadInput):
        parse_seconds(value)
