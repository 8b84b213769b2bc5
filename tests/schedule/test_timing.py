import itertools
from datetime import datetime, timezone

import pytest
from cronsim import CronSim
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.errors import InputError
from orchestrator.rebuilds.schedule import timing

NEW_YEAR = datetime(2027, 1, 1, tzinfo=timezone.utc)


@pytest.mark.parametrize(
    ("when", "fields"),
    [
        ("30 4 * * mon-fri", "30 4 * * 1-5"),
        (" */15\t*/1 * JAN,feb,Dec 7 ", "*/15 0-23 * 1-2,12 0"),
        ("5-59/20 0 * * */2", "5,25,45 0 * * 0,2,4,6"),
        ("0 0 1 * 1", "0 0 1 * 1"),
    ],
)
def test_expressions_are_spelt_so_that_slurm_reads_them_as_cron_does(when, fields):
    assert timing.expression(when) == fields


@pytest.mark.parametrize(
    "when",
    [
        *("", "nightly", "@reboot", "* * * *", "* * * * * id", "* * * * *\n* * * * * id", "61 * * * *"),
        *("0 0 31 2 *", "0 0 L * *", "0 0 * * 1#2", "0 0 */2 * mon", "*/0 * * * *", "$(id) * * * *"),
    ],
)
def test_bad_expressions_are_refused(when):
    with pytest.raises(InputError, match="--when"):
        timing.expression(when)


def test_named_times_differ_between_users_but_not_between_calls():
    daily = [timing.expression("daily", user) for user in range(1000, 1300)]
    assert len({fields.split()[0] for fields in daily}) > 50
    assert timing.expression("@Daily", 1000) == daily[0]


def _field(low, high):
    number = st.integers(low, high).map(str)
    span = st.just("*") | st.builds("{}-{}".format, number, number)
    term = number | span | st.builds("{}/{}".format, span, number)
    return st.just("*") | st.lists(term, min_size=1, max_size=2).map(",".join)


@given(
    st.tuples(_field(0, 59), _field(0, 23), _field(1, 31), _field(1, 12), _field(0, 7)).map(" ".join)
    | st.lists(st.text("0123*/,-monL#٣", min_size=1, max_size=4), min_size=5, max_size=5).map(" ".join)
)
def test_any_expression_is_refused_or_keeps_its_times(when):
    try:
        fields = timing.expression(when)
    except InputError:
        return
    assert set(fields) <= set("0123456789*/,- ")
    ours, theirs = (list(itertools.islice(CronSim(text, NEW_YEAR), 40)) for text in (fields, when))
    assert ours == theirs


def test_the_next_run_is_in_the_sites_zone():
    due = timing.next_run("0 4 * * *", NEW_YEAR.timestamp(), timing.zone("America/Chicago"))
    assert due == datetime(2027, 1, 1, 10, tzinfo=timezone.utc)
    with pytest.raises(InputError, match="Mars/Olympus"):
        timing.zone("Mars/Olympus")
