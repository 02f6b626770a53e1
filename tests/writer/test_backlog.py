"""The rule by which hosts share a window, and the cost of finding their rows."""

import pytest

from everypage.model.request import slot_hash
from everypage.writer.backlog import Window, unloaded_rows


@pytest.mark.parametrize(
    ("size", "waiting", "hosts", "held", "allowed"),
    [
        pytest.param(1000, 0, 0, 0, 1000, id="a lone host gets it all"),
        pytest.param(1000, 100, 1, 0, 500, id="a second host gets half"),
        pytest.param(
            1000, 700, 2, 600, 0, id="a host above its share waits although there is room"
        ),
        pytest.param(1000, 1000, 1, 0, 32, id="a full window still admits a host that would idle"),
        pytest.param(1000, 500, 500, 1, 31, id="many small hosts do not throttle a fast one"),
        pytest.param(1000, 1000, 1000, 0, 0, id="a window full of hosts admits no more"),
    ],
)
def test_what_a_host_may_load(size, waiting, hosts, held, allowed):
    assert Window(size, waiting, hosts).allowance(held) == allowed


@pytest.mark.parametrize(("size", "most"), [(500, 2500), (10_000_000, 10_320_000)])
def test_endless_hosts_that_never_move_overdraw_a_window_by_a_bounded_amount(size, most):
    window = Window(size, 0, 0)
    for _ in range(50_000):
        window.add(window.allowance(0), 0)
    assert size < window.waiting <= most


@pytest.mark.parametrize("database_url", ["mysql"], indirect=True)
def test_a_host_in_the_middle_of_a_backlog_is_reached_without_reading_the_others(services, box):
    hosts = sorted((f"host{n}.test" for n in range(20)), key=slot_hash)
    box.admit(*(f"http://{host}/{n}" for host in hosts for n in range(500)))

    def read(sql):
        def steps():
            counters = sql.exec_driver_sql("SHOW SESSION STATUS LIKE 'Handler%%'")
            return sum(int(count) for _, count in counters)

        before = steps()
        return unloaded_rows(sql, box.run, 0, slot_hash(hosts[8]), 64), steps() - before

    rows, steps = services.database.read(read)
    assert {row.url.split("/")[2] for row in rows} == {hosts[8]}
    assert steps < 1000
