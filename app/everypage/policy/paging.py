"""How a backlog that does not fit in Redis shares the room there between hosts."""

from dataclasses import dataclass

_ENOUGH_TO_GO_ON = 32
_MOST_HOSTS_BEYOND_ROOM = 10_000


@dataclass
class Window:
    """A run's part of one shard. `size` may be overdrawn, but only for a host that would idle."""

    size: int
    waiting: int
    hosts: int

    @property
    def closed(self) -> bool:
        """Redis is full of URLs from so many hosts that none of them is to blame."""
        return self.waiting >= self.size and self.hosts >= min(self.size, _MOST_HOSTS_BEYOND_ROOM)

    def allowance(self, held: int) -> int:
        """How many more URLs a host may get that has `held` in Redis."""
        if self.closed:
            return 0
        share = self.size // max(1, self.hosts + (not held))
        within_room = min(max(share, _ENOUGH_TO_GO_ON) - held, self.size - self.waiting)
        return max(0, within_room, min(share, _ENOUGH_TO_GO_ON) - held)

    def add(self, urls: int, held: int) -> None:
        self.waiting += urls
        self.hosts += bool(urls and not held)
