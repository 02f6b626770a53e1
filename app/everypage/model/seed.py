"""A URL that the user gave a job."""

from typing import NamedTuple


class Seed(NamedTuple):
    url: str  # canonical
    meta: dict[str, str]  # the other cells of its row in a seed file
