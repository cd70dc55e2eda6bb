"""Which version of each object a pass has seen, and which versions it has written."""

from collections import defaultdict
from collections.abc import Hashable

from specstatus.resources import Key, Kind

ABSENT = 0  # In place of a version.


def change_id(kind: Kind, key: Key, version: int) -> Hashable:
    """The same in each cache of the kind."""
    return kind.qualified, key, version


class SeenVersions:
    """It answers four questions.

    - Must the parent run again? Yes, if a change arrives during the pass that is not among
      `own_writes`. It does not matter whether a later call saw it: an earlier one may not have.
    - May the pass still write this version of a child? See `holds`.
    - May it go on with a child that exists? Not if `has_missed` it.
    - May it delete? Not while `has_cached_reads`.
    """

    def __init__(self) -> None:
        self.own_writes: set[Hashable] = set()
        self.has_cached_reads = False
        self._versions: defaultdict[tuple[str, Key], set[int]] = defaultdict(set)
        self._children: dict[str, set[Key]] = {}  # Those that every call of `children` gave.

    def note(self, kind: Kind, key: Key, version: int) -> None:
        self._versions[kind.qualified, key].add(version)

    def note_written(
        self, kind: Kind, key: Key, version: int, *, is_only_news: bool = True
    ) -> None:
        """A write is made only while it holds, so its result replaces all that was shown.

        `is_only_news` is false if a cache has not yet had the version before. No event will come
        for that one now, so the event of this write must stand for it.
        """
        if (kind.qualified, key) in self._versions:
            self._versions[kind.qualified, key] = {version}
        if is_only_news:
            self.own_writes.add(change_id(kind, key, version))

    def holds(self, kind: Kind, key: Key, version: int) -> bool:
        """Whether the pass has been shown no other version of this object."""
        return self._versions.get((kind.qualified, key), set()) <= {version}

    def note_children(self, kind: Kind, keys: set[Key]) -> None:
        self._children[kind.qualified] = keys & self._children.get(kind.qualified, keys)

    def has_missed(self, kind: Kind, key: Key) -> bool:
        """Whether the pass has asked for its children of this kind, and got them without this."""
        return kind.qualified in self._children and key not in self._children[kind.qualified]
