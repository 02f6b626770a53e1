"""Which links a job follows, and which first."""

import re
from collections.abc import Callable, Sequence

from everypage.model.errors import BadInput
from everypage.model.job import Job
from everypage.model.reason import Verdict
from everypage.model.url import host_of, registered_domain


def scope_key(url: str, scope: str) -> str:
    """What a URL must share with a seed: its host, or for scope `domain` its registered domain."""
    return registered_domain(host_of(url)) if scope == "domain" else host_of(url)


def seed_prefix(url: str) -> str:
    """The path of a canonical URL up to its last slash: `/docs/` for `…/docs/intro?a=/b`."""
    path = _path(url)
    return path[: path.rfind("/") + 1]


def url_pattern(option: str, regex: str) -> re.Pattern[str]:
    """Compile a regular expression that the user gave as the value of `option`."""
    try:
        return re.compile(regex)
    except re.error as error:
        raise BadInput(f"{option}: {regex!r} is not a regular expression: {error}") from None


class Scope:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._include = [url_pattern("include", regex) for regex in job.include]
        self._exclude = [url_pattern("exclude", regex) for regex in job.exclude]
        self._priorities = [(url_pattern("priority", r.match), r.value) for r in job.priority]

    def judge(
        self,
        url: str,
        depth: int,
        prefixes_of: Callable[[str], Sequence[str]],
        *,
        listing: bool = False,
    ) -> Verdict:
        """Name the first rule that leaves a canonical URL out, or admit it.

        `prefixes_of(scope_key)` gives the prefixes of the seeds under that key. A `listing` is a
        sitemap file, which is seldom named or placed like the pages that it lists.
        """
        job = self._job
        if len(url) > job.max_url_length:
            return Verdict.MAX_URL_LENGTH
        if job.scope != "any":
            prefixes = prefixes_of(scope_key(url, job.scope))
            if not prefixes:
                return Verdict.SCOPE
            if job.scope == "prefix" and not listing and not _path(url).startswith(tuple(prefixes)):
                return Verdict.SCOPE
        if self._exclude and any(rule.search(url) for rule in self._exclude):
            return Verdict.EXCLUDE
        if self._include and not listing and not any(rule.search(url) for rule in self._include):
            return Verdict.INCLUDE
        if job.max_depth is not None and depth > job.max_depth:
            return Verdict.MAX_DEPTH
        return Verdict.ADMITTED

    def priority(self, url: str) -> int:
        """The value of the first rule that matches, else 0. Higher is fetched sooner."""
        for rule, value in self._priorities:
            if rule.search(url):
                return value
        return 0


def _path(url: str) -> str:
    return url[url.find("/", 8) :].partition("?")[0]
