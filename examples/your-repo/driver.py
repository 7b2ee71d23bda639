"""Lets etcdlab test and measure the lock in lock.py.

usage: driver.py HOST:PORT,... TTL
"""

import contextlib
import sys
import threading
from functools import partial

from lock import Cancelled, Etcd, Lock, Unavailable, in_background

# This guards the two tables and the output, so that each acquire is answered once.
guard = threading.RLock()
waiting: dict[str, threading.Event] = {}
held: dict[str, Lock] = {}


def say(*words: object) -> None:
    with guard:
        print(*" ".join(map(str, words)).split(), flush=True)


def acquire(id: str, lock: Lock, cancelled: threading.Event) -> None:
    with contextlib.suppress(Cancelled, Unavailable):
        token = lock.acquire(cancelled)
        with guard:
            wanted = waiting.pop(id, None) is not None
            if wanted:
                held[id] = lock
                say("acquired", id, token)
        if not wanted:  # it was cancelled while the winning request was under way
            lock.release()
        lock.wait_until_over()
        with guard:
            if id in held:
                say("lost", id)


def release(id: str, lock: Lock) -> None:
    try:
        if lock.release():
            say("released", id)
        else:
            say("failed", id, "the lock was no longer held")
    except Unavailable as error:
        say("failed", id, error)


def serve(endpoints: str, seconds: str, kind: type[Lock] = Lock) -> None:
    ttl = int(seconds)
    etcd = Etcd(endpoints.split(","), timeout=ttl / 4)
    say("ready polling token lost cancel concurrent")
    for line in sys.stdin:
        verb, id, *words = line.split()
        with guard:
            if verb == "acquire":
                waiting[id] = threading.Event()
                in_background(partial(acquire, id, kind(etcd, words[0], ttl), waiting[id]))
            elif verb == "cancel" and id in waiting:
                waiting.pop(id).set()
                say("failed", id, "cancelled")
            elif verb == "release":
                in_background(partial(release, id, held.pop(id)))


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2])
