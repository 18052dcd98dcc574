"""A lock that the child of a fork finds free."""

import os
import threading
import weakref


class ForkSafeLock:
    """For calls that the library lets a child abandon at any point."""

    def __init__(self) -> None:
        self.current = threading.Lock()
        _locks.add(self)


_locks: weakref.WeakSet[ForkSafeLock] = weakref.WeakSet()


def _renew_locks() -> None:
    for lock in _locks:
        lock.current = threading.Lock()


os.register_at_fork(after_in_child=_renew_locks)
