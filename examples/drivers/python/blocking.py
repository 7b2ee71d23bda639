"""The driver protocol, for a lock that its holder has to refresh.

It serves one acquisition at a time, and reads no input while it waits.
"""

import sys
import threading
import time
from typing import Callable, NamedTuple

POLL_SECONDS = 0.05
# A request's timeout, in TTLs. Taking or refreshing a lock is two requests, and the next one has to fail before the lease can expire.
TIMEOUT_TTLS = 0.3


class Lock(NamedTuple):
    """The calls of a library's lock. Each returns whether it succeeded."""

    try_acquire: Callable[[], bool]
    refresh: Callable[[], bool]
    release: Callable[[], bool]


def serve(name: str, ttl: int, new_lock: Callable[[str], Lock]) -> None:
    """Answers etcdlab until the input ends."""
    held: dict[str, tuple[Lock, threading.Event]] = {}
    # This keeps lines apart, and keeps "lost" from following "released".
    speaking = threading.RLock()

    def say(*words: object) -> None:
        with speaking:
            print(*" ".join(map(str, words)).split(), flush=True)

    def keep(id: str, lock: Lock, released: threading.Event, sent: float) -> None:
        try:
            # The TTL runs from when a request was sent, however late its reply comes.
            while not released.wait(sent + ttl / 3 - time.monotonic()):
                sent = time.monotonic()
                if not lock.refresh():
                    break
        except Exception as error:
            print("refreshing failed:", repr(error), file=sys.stderr)
        with speaking:
            if not released.is_set():
                say("lost", id)

    say("ready", name, "lost")
    for line in sys.stdin:
        verb, id, *words = line.split()
        try:
            if verb == "acquire":
                lock, released, sent = new_lock(words[0]), threading.Event(), time.monotonic()
                while not lock.try_acquire():
                    time.sleep(POLL_SECONDS)
                    sent = time.monotonic()
                held[id] = lock, released
                say("acquired", id)
                threading.Thread(target=keep, args=(id, lock, released, sent), daemon=True).start()
            elif verb == "release":
                lock, released = held.pop(id)
                released.set()
                if lock.release():
                    say("released", id)
                else:
                    say("failed", id, "the lock was no longer held")
        except Exception as error:
            say("failed", id, repr(error))
