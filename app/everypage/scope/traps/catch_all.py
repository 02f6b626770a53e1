"""Catch-all pages: one page that a server gives for any path, with relative links.

Each copy leads to several more. Skipping their URLs would stop the requests but leave a row for
each, so once a page has come often enough, its further copies' relative links are left out.
A page with words or relative links of its own is no copy, and loses nothing.
"""

import re
from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import unquote

from everypage.model.job import Job
from everypage.model.url import host_of, normal_escapes
from everypage.scope.traps import detect, normalize
from everypage.scope.traps.url_shapes import Rule

# Copies that are under way, or already queued, take the rest of the budget.
_BUDGET_SHARE = 4
_RELATIVE = re.compile(r"(?![A-Za-z][A-Za-z0-9+.\-]*:)[^/\\?#]")
_STEPS_UP = re.compile(r"(?:\.\.?/)*")
_NOT_FOUND = re.compile(
    r"\b404\b|not (?:be )?found|(?:not|n['’]t) (?:exist|find)|no such|nicht gefunden"
    r"|introuvable|non trouv|no encontrad|não encontrad|non trovat|niet gevonden|не найден"
    r"|見つかりません|不存在|未找到"
)


class CatchAll(NamedTuple):
    digest: bytes  # equal for all copies on one host
    budget: int  # in repeats
    references: list[str]  # the relative ones
    explains_url: bool  # it says "not found", and one of its links gave the query, if any

    @property
    def pattern(self) -> str:
        return f"copies of {self.digest.hex()}"


def recognise(
    url: str, references: Sequence[str], visible_text: Callable[[], str], job: Job
) -> CatchAll | None:
    """A page that has the very link that leads to it, and others that lead deeper.

    A folder's listing can have that by chance. So the page must also say that it was not found,
    or have the link to the folder above it too.
    """
    address = url.partition("?")[0]
    name = address[address.rfind("/", 0, -1) + 1 :]
    # Nearly every page ends here, so this is kept cheap.
    naming_it = [reference.strip() for reference in references if name in reference]
    if "%" not in name and not any(map(_RELATIVE.match, naming_it)):
        return None
    relative = sorted(set(filter(_RELATIVE.match, map(str.strip, references))))
    if not any(map(_leads_deeper, relative)):
        return None
    paths = set(filter(None, map(_path_of, relative)))
    above = [address.removesuffix(path) for path in paths if address.endswith(f"/{path}")]
    if not above or is_allowed(url, job):
        return None
    text = normalize.without_clocks(normalize.without_address(visible_text().lower(), url))
    says_not_found = bool(_NOT_FOUND.search(text))
    # Numbers meet by chance, as in /2024/01/01/.
    named = [path for path in paths if "/" in path and path.strip("/0123456789")]
    folders = tuple(f"/{path.rpartition('/')[0]}/" for path in named)
    if not (says_not_found or any(folder.endswith(folders) for folder in above)):
        return None
    # The links' words go too, as they are in the URLs of some copies and not of others.
    from_url = _words(unquote(" ".join([url, *relative])).lower())
    content = [host_of(url), *sorted(_words(text) - from_url), *relative]
    digest = blake2b("\n".join(content).encode(errors="replace"), digest_size=8).digest()
    budget = max(2, job.trap_budget // (_BUDGET_SHARE * len(relative)))
    query = url.partition("?")[2]
    explains_url = says_not_found and any(query in reference for reference in relative)
    return CatchAll(digest, budget, relative, explains_url)


def is_allowed(url: str, job: Job) -> bool:
    return detect.is_allowed(url, Rule.REPEATING_SEGMENTS, job) is True


def _path_of(reference: str) -> str:
    """What a relative reference adds to a URL, in its canonical spelling."""
    return normal_escapes(_STEPS_UP.sub("", re.split("[?#]", reference)[0], count=1))


def _leads_deeper(reference: str) -> bool:
    return "/" in reference and _path_of(reference).count("/") > reference.count("../")


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text))
