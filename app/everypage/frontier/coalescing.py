"""Joins the calls that threads make at the same time into one round trip."""

import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Q = TypeVar("Q")
A = TypeVar("A")

_GATHER_SECONDS = 0.015


class _Call(Generic[Q, A]):
    def __init__(self, question: Q) -> None:
        self.question = question
        self.answer: A | BaseException | None = None
        self.asleep = threading.Lock()  # a far cheaper signal than an Event
        self.asleep.acquire()


class Coalescer(Generic[Q, A]):
    """One thread at a time calls `ask`, for itself and for all who came during the last call.

    `ask` gives an answer or an exception for each question. If it raises, all of them fail.
    """

    def __init__(self, ask: Callable[[list[Q]], Sequence[A | BaseException]]) -> None:
        self._ask = ask
        self._enough = threading.Event()
        self._lock = threading.Lock()
        self._calls: list[_Call[Q, A]] = []  # the first one's thread is asking

    def ask(self, question: Q, company: int = 1) -> A:
        """The call is put off for a moment until `company` threads share it."""
        call: _Call[Q, A] = _Call(question)
        with self._lock:
            self._calls.append(call)
            is_first = len(self._calls) == 1
            if len(self._calls) >= company:
                self._enough.set()
        if not is_first:
            call.asleep.acquire()
        if call.answer is None:
            self._enough.wait(_GATHER_SECONDS)
            self._ask_for_all()
        assert call.answer is not None
        if isinstance(call.answer, BaseException):
            raise call.answer
        return call.answer

    def _ask_for_all(self) -> None:
        with self._lock:
            calls = self._calls[:]
            self._enough.clear()
        try:
            answers = self._ask([call.question for call in calls])
            for call, answer in zip(calls, answers, strict=True):
                call.answer = answer
        except BaseException as error:
            for call in calls:
                call.answer = error
        with self._lock:
            del self._calls[: len(calls)]
            next_to_ask = self._calls[:1]
        for call in calls[1:] + next_to_ask:
            call.asleep.release()
