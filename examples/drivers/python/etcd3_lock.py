"""A driver for the lock of python-etcd3, which has no fencing token.

usage: etcd3_lock.py HOST:PORT,... TTL
"""

import sys

import etcd3

import blocking

host, port = sys.argv[1].split(",")[0].rsplit(":", 1)  # the client takes one endpoint
ttl = int(sys.argv[2])
client = etcd3.client(host=host, port=int(port), timeout=ttl * blocking.TIMEOUT_TTLS)


def new_lock(name: str) -> blocking.Lock:
    lock = client.lock(name, ttl=ttl)
    return blocking.Lock(
        # In version 0.12 with tenacity 8, any longer timeout raises a TypeError when the lock is busy.
        try_acquire=lambda: bool(lock.acquire(timeout=0)),
        refresh=lambda: bool(lock.refresh()[0].TTL > 0 and lock.is_acquired()),
        release=lock.release,
    )


blocking.serve("python-etcd3", ttl, new_lock)
