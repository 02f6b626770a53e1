"""The one way in which reading a response can fail."""

from everypage.model.errors import EverypageError
from everypage.model.reason import Reason


class UnreadableBody(EverypageError):
    """A body that must not be recorded as read, such as a cut or oversized sitemap."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return self.detail
