"""Append-only columns."""

from app.index.arrays import Array, grown


class Buffer:
    """An array that grows at its end. A view of what it held earlier stays valid and unchanged."""

    def __init__(self, empty: Array, capacity: int = 0) -> None:
        self._room = grown(empty, capacity)
        self.values = self._room[:0]

    def has_room(self, more: int) -> bool:
        return len(self.values) + more <= len(self._room)

    def reserve(self, more: int) -> None:
        if not self.has_room(more):
            self._room = grown(self.values, max(len(self.values) + more, len(self._room) * 3 // 2))
            self.values = self._room[: len(self.values)]

    def append(self, values: Array) -> None:
        self.reserve(len(values))
        start = len(self.values)
        self._room[start : start + len(values)] = values
        self.values = self._room[: start + len(values)]

    def detach(self) -> Array:
        """The values, in memory of their own that may be changed without touching earlier views."""
        self._room = grown(self.values, len(self._room))
        self.values = self._room[: len(self.values)]
        return self.values
