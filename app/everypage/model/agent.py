"""The name by which robots.txt and robots directives address a crawler."""

import re
from functools import lru_cache

_BROWSER_WORDS = {"mozilla", "applewebkit", "gecko", "chrome", "safari", "firefox", "version"}
_BROWSER_WORDS |= {"mobile", "edg", "opr"}


@lru_cache(maxsize=64)
def product_token(user_agent: str) -> str:
    """`mybot`, from `MyBot/1.0 (+https://…)` or `Mozilla/5.0 (compatible; MyBot/1.0)`."""
    header = user_agent.lower()
    if compatible := re.search(r"\bcompatible;\s*([\w-]+)", header):
        return compatible[1]
    products = re.findall(r"([\w-]+)\S*", re.sub(r"\([^)]*\)", " ", header))
    return next((str(name) for name in products if name not in _BROWSER_WORDS), "")
