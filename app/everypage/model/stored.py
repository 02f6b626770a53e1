"""A job and its current pass, as SQL has them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from everypage.model.entry import Run
from everypage.model.job import Job

Control = Literal["running", "paused", "cancelled"]


@dataclass(frozen=True)
class StoredJob:
    job: Job
    run: Run
    revision: int  # grows with every change of options or control
    judged_revision: int  # if lower, stored links may have been left out by narrower limits
    control: Control
    standing: bool  # has no seeds, serves fetch.delay, and never finishes
    seeding: bool
    open_urls: int
    started_at: datetime
    finished_at: datetime | None

    @property
    def name(self) -> str:
        return self.job.name

    @property
    def state(self) -> str:
        if self.control != "cancelled" and self.finished_at:
            return "finished"
        return self.control
