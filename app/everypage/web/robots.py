"""The rules of one robots.txt (RFC 9309). Fetching and caching it are done elsewhere.

Protego groups the lines and matches paths. Which groups address us is decided here, because
Protego also accepts a group whose name is merely the start of ours.
"""

import re
from contextlib import suppress

from protego import Protego

from everypage.model.agent import product_token
from everypage.model.url import BadUrl, canonical

MAX_ROBOTS_BYTES = 512 * 1024  # the RFC asks for at least 500 KiB

_WHOLE_OR_CUT_BOM = re.compile(rb"\A\xef(?:\xbb\xbf?)?")
_AGENT_LINE = re.compile(r"^[ \t]*+user[- ]?agent(?:[ \t]*+:|[ \t])[ \t]*+([^#\n]*)", re.I | re.M)
_US = "us"


class Robots:
    def __init__(self, body: bytes, origin: str) -> None:
        if len(body) >= MAX_ROBOTS_BYTES:
            # The last line may be cut, and half a path is a wider rule than the whole.
            body = body[:MAX_ROBOTS_BYTES]
            body = body[: max(body.rfind(b"\n"), body.rfind(b"\r")) + 1]
        self._text = _WHOLE_OR_CUT_BOM.sub(b"", body).decode(errors="replace").replace("\r", "\n")
        self._rules_by_agent: dict[str, Protego] = {}
        self.sitemaps = _sitemaps(self._text, origin) if b"map" in body.lower() else []

    def allows(self, url: str, user_agent: str) -> bool:
        return not self._text or self._rules(user_agent).can_fetch(url, _US)

    def crawl_delay(self, user_agent: str) -> float | None:
        """Seconds, as the site wrote them: the caller decides how long is too long."""
        return self._rules(user_agent).crawl_delay(_US) if self._text else None

    def _rules(self, user_agent: str) -> Protego:
        if user_agent not in self._rules_by_agent:
            text = _with_our_groups_named(self._text, product_token(user_agent))
            self._rules_by_agent[user_agent] = Protego.parse(text)
        return self._rules_by_agent[user_agent]


def _with_our_groups_named(text: str, token: str) -> str:
    """Rename every group to `us`, `*` or `other`."""
    # `mybot/1.0` names mybot. So does `mybot2`, as digits are no part of an RFC 9309 name, but a
    # crawler that does have digits in its name obeys the group that spells it out.
    name_end = r"[\w-]" if re.search(r"\d", token) else r"[a-z_-]"
    ours = re.compile(rf"{re.escape(token)}(?!{name_end})", re.IGNORECASE)

    def renamed(line: re.Match[str]) -> str:
        if line[1].split()[:1] == ["*"]:
            return "User-agent: *"
        return f"User-agent: {_US}" if token and ours.match(line[1]) else "User-agent: other"

    return _AGENT_LINE.sub(renamed, text)


def _sitemaps(text: str, origin: str) -> list[str]:
    lines = re.findall(r"^[ \t]*+site-?map.*", text, re.IGNORECASE | re.MULTILINE)
    urls = []
    for reference in Protego.parse("\n".join(lines)).sitemaps:
        with suppress(BadUrl):
            urls.append(canonical(reference, f"{origin}/robots.txt"))
    return list(dict.fromkeys(urls))
