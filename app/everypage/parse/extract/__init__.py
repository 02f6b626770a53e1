"""From a parsed page to fields, items and links."""

from everypage.parse.extract.extractor import Extractor
from everypage.parse.extract.hook import HookFailed

__all__ = ["Extractor", "HookFailed"]
