import pytest
from hypothesis import given
from hypothesis import strategies as st

from scorers.events.timestamps import checked, epoch_seconds


@pytest.mark.parametrize(
    ("written", "iso"),
    [
        ("2024-03-05 10:00", "2024-03-05 10:00"),
        ("20240305", "20240305"),
        ("2024/03/05", "2024-03-05"),
        (" 2024-3-5 ", "2024-03-05"),
        ("5 Mar 2024", "2024-03-05"),
        ("March 5, 2024 2:30 PM", "2024-03-05T14:30:00"),
        ("25.03.2024", "2024-03-25"),
        ("3/25/2024", "2024-03-25"),
        ("2024-03-05 10:00:00 UTC", "2024-03-05T10:00:00+00:00"),
        ("Sun Jul 30 07:44:10 -0700 2017", "2017-07-30T07:44:10-07:00"),
        ("Tue Mar 05 2024 10:00:00 GMT+0100", "2024-03-05T10:00:00+01:00"),
    ],
)
def test_a_date_with_one_reading_is_taken(written, iso):
    assert checked(written) == iso
    assert epoch_seconds(written) == epoch_seconds(iso) > 1.5e9


@pytest.mark.parametrize("written", ["03/05/2024", "25/03/24", "March 5", "Monday", "10:30"])
def test_a_date_with_several_is_refused(written):
    with pytest.raises(ValueError, match="more than one day"):
        checked(written)


@pytest.mark.parametrize(
    "written", ["soon", "", "45376", "5 Mar 2024 10:00 CST", -1, 10**400, True]
)
def test_what_is_no_time_is_refused(written):
    with pytest.raises(ValueError, match="should be ISO 8601"):
        checked(written)


PARTS = [*"0123456789-/:+.,TZ ", "2024", "0001", "9999", "Mar", "GMT", "PM", "inf", "1e9"]


@given(st.lists(st.sampled_from(PARTS), max_size=12).map("".join))
def test_what_passes_the_check_is_a_time(text):
    try:
        passed = checked(text)
    except ValueError:
        return
    assert epoch_seconds(passed) == epoch_seconds(text)
