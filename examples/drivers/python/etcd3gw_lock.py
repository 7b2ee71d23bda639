"""A driver for the lock of etcd3gw, which talks to etcd's HTTP gateway and has no fencing token.

usage: etcd3gw_lock.py HOST:PORT,... TTL
"""

import sys

from etcd3gw.client import Etcd3Client

import blocking

host, port = sys.argv[1].split(",")[0].rsplit(":", 1)  # the client takes one endpoint
ttl = int(sys.argv[2])
# Version 2.0 accepts the timeout but does not apply it, so a refresh can wait for ever.
client = Etcd3Client(host=host, port=int(port), api_path="/v3/", timeout=ttl * blocking.TIMEOUT_TTLS)


def new_lock(name: str) -> blocking.Lock:
    lock = client.lock(name, ttl=ttl)
    return blocking.Lock(
        try_acquire=lock.acquire,
        refresh=lambda: bool(lock.refresh() > 0 and lock.is_acquired()),
        release=lock.release,
    )


blocking.serve("python-etcd3gw", ttl, new_lock)
