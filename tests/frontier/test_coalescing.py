import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from everypage.frontier import coalescing
from everypage.frontier.coalescing import Coalescer
from tests.support.waiting import wait_until


@pytest.mark.parametrize("outage", [False, True])
def test_those_who_come_during_a_call_share_the_next(outage):
    calls, may_answer = [], threading.Event()

    def halve(numbers):
        calls.append(sorted(numbers))
        may_answer.wait()
        if outage and len(calls) == 2:
            raise ConnectionError
        return [ValueError() if n % 2 else n // 2 for n in numbers]

    coalescer = Coalescer(halve)
    with ThreadPoolExecutor(4) as threads:
        asked = [threads.submit(coalescer.ask, 0)]
        wait_until(lambda: calls)
        asked += [threads.submit(coalescer.ask, n) for n in (2, 3, 4)]
        wait_until(lambda: len(coalescer._calls) == 4)
        may_answer.set()
    answers = [type(each.exception()) if each.exception() else each.result() for each in asked]
    assert answers == ([0, *[ConnectionError] * 3] if outage else [0, 1, ValueError, 2])
    assert coalescer.ask(8) == 4
    assert calls == [[0], [2, 3, 4], [8]]


def test_a_call_waits_for_its_company(monkeypatch):
    monkeypatch.setattr(coalescing, "_GATHER_SECONDS", 3600)
    calls = []
    coalescer = Coalescer(lambda numbers: calls.append(sorted(numbers)) or numbers)
    with ThreadPoolExecutor(3) as threads:
        for numbers in ([1, 2, 3], [4, 5, 6]):
            assert list(threads.map(lambda n: coalescer.ask(n, company=3), numbers)) == numbers
    assert calls == [[1, 2, 3], [4, 5, 6]]


def test_a_call_goes_alone_if_no_company_comes():
    assert Coalescer(list).ask("alone", company=12) == "alone"
