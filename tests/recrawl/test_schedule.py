from datetime import datetime

import pytest

from everypage.model.errors import BadInput
from everypage.model.schedule import next_start
from tests.recrawl.shop import changes_of, page, stored_job
from tests.support.project import FAST
from tests.support.waiting import wait_until

TUESDAY = "2024-03-05 12:00"


@pytest.mark.parametrize(
    ("every", "zone", "expected"),
    [
        ("6h", None, "2024-03-05 18:00"),
        ("0 12 * * *", None, "2024-03-06 12:00"),
        ("*/15 * * * *", None, "2024-03-05 12:15"),
        ("0 6 * * 0", None, "2024-03-10 06:00"),
        ("0 6 * * 7", None, "2024-03-10 06:00"),
        ("0 6 * * 1", None, "2024-03-11 06:00"),
        ("0 6 * * 5-7", None, "2024-03-08 06:00"),
        ("0 6 * * sun-tue", None, "2024-03-10 06:00"),
        ("0 6 * * SAT-SUN", None, "2024-03-09 06:00"),
        ("0 6 * * */2", None, "2024-03-07 06:00"),
        ("0 6 20 * 4", None, "2024-03-07 06:00"),  # the 20th or a Thursday
        ("0 6 * * *", "Asia/Tokyo", "2024-03-05 21:00"),
        ("0 6 * * 0", "America/New_York", "2024-03-10 10:00"),  # summer time began at 2:00
    ],
)
def test_schedules_mean_what_they_do_in_cron(every, zone, expected):
    last_start = datetime.fromisoformat(TUESDAY)
    assert next_start(every, zone, last_start) == datetime.fromisoformat(expected)


@pytest.mark.parametrize("every", ["0 6 * * 8", "61 * * * *", "0 6 * * 5-2", "0 6 30 2 *"])
def test_a_schedule_that_cannot_run_is_refused(every):
    with pytest.raises(BadInput, match="cron schedule"):
        next_start(every, None, datetime.fromisoformat(TUESDAY))


def test_a_running_stack_recrawls_on_schedule(project, site):
    page(site, "/", html="<b>1</b>")
    project.run("submit", site.url(), *FAST, "--field", "n=b", "--every", "1s")
    project.start("up")
    wait_until(lambda: stored_job(project).run.pass_number >= 2)
    page(site, "/", html="<b>2</b>")
    wait_until(lambda: changes_of(project, since=1) == {"/": ("changed", {"n": ("1", "2")})})
