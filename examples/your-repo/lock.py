"""A lock on one key of etcd. It polls, and needs only etcd's HTTP gateway and Python's standard library."""

import base64
import http.client
import json
import logging
import random
import threading
import time
from typing import Any, Callable

Json = dict[str, Any]

# The longest pause between two looks at a busy lock, and between two tries of a request.
POLL_SECONDS = 0.05
# A lease counts as lost once this share of its TTL has passed without a renewal, which is before etcd can end it.
TRUSTED_SHARE = 0.9


class Unavailable(Exception):
    """A request failed. If it was a write, etcd may have applied it, or may still do so."""


class Cancelled(Exception):
    """The wait for a lock was called off."""


class Etcd:
    """etcd's gateway. It moves on to the next endpoint whenever a request fails."""

    def __init__(self, endpoints: list[str], timeout: float) -> None:
        self.endpoints = endpoints
        self.timeout = timeout

    def call(self, path: str, **request: object) -> Json:
        endpoints = self.endpoints
        # A connection of its own keeps the request from waiting on one that has died unnoticed.
        connection = http.client.HTTPConnection(endpoints[0], timeout=self.timeout)
        try:
            connection.request("POST", "/v3/" + path, json.dumps(request).encode())
            response = connection.getresponse()
            reply: Json = json.load(response)
            if response.status != 200 or "error" in reply:
                raise ValueError(reply)
            return reply
        except (OSError, ValueError, http.client.HTTPException) as error:
            self.endpoints = endpoints[1:] + endpoints[:1]
            logging.warning("%s at %s failed: %r", path, endpoints[0], error)
            raise Unavailable(f"{path}: {error}") from error
        finally:
            connection.close()


class Lease:
    """A lease that is renewed in the background until it has ended."""

    def __init__(self, etcd: Etcd, ttl: int) -> None:
        self.etcd = etcd
        self.ttl = ttl
        self.ended = threading.Event()
        # etcd's countdown starts no earlier than the request, however late the reply is.
        self.renewed = time.monotonic()
        self.id: str = etcd.call("lease/grant", TTL=ttl)["ID"]
        in_background(self.keep_alive)

    def remaining(self) -> float:
        """Returns how much longer the lease can be trusted."""
        return 0 if self.ended.is_set() else self.renewed + self.ttl * TRUSTED_SHARE - time.monotonic()

    def keep_alive(self) -> None:
        while not self.ended.wait(max(POLL_SECONDS, self.renewed + self.ttl / 5 - time.monotonic())):
            sent = time.monotonic()
            try:
                alive = self.renew()
            except Unavailable:
                alive, sent = True, self.renewed
            if alive and self.remaining() > 0:
                self.renewed = sent
            else:
                self.revoke()

    def renew(self) -> bool:
        return int(self.etcd.call("lease/keepalive", ID=self.id)["result"].get("TTL", 0)) > 0

    def revoke(self) -> None:
        """Ends the lease. etcd deletes its key, and refuses any put with it that is still on its way."""
        self.ended.set()
        while time.monotonic() < self.renewed + self.ttl:  # after that it expires by itself
            try:
                self.etcd.call("lease/revoke", ID=self.id)
                return
            except Unavailable as error:
                if "lease not found" in str(error):
                    return
                time.sleep(POLL_SECONDS)


class Lock:
    """One acquisition of a named lock, with a lease of its own."""

    def __init__(self, etcd: Etcd, name: str, ttl: int) -> None:
        self.etcd = etcd
        self.key = base64.b64encode(name.encode()).decode()
        self.ttl = ttl
        self.lease: Lease
        self.revision = 0

    def acquire(self, cancelled: threading.Event) -> int:
        """Waits for the lock, and returns a fencing token that is higher than every earlier holder's."""
        while not cancelled.is_set():
            try:
                if self.holder() == 0 and self.try_acquire():
                    in_background(self.watch_key)
                    return self.revision
            except Unavailable:
                pass
            cancelled.wait(random.uniform(0, POLL_SECONDS))
        raise Cancelled

    def try_acquire(self) -> bool:
        self.lease = Lease(self.etcd, self.ttl)
        won = False
        try:
            self.revision = self.create_key()
            # A reply can be so late that the lease has run out meanwhile.
            won = self.revision != 0 and self.lease.remaining() > 0
            return won
        finally:
            if not won:  # if the reply was lost, the key may be ours after all
                in_background(self.lease.revoke)

    def holder(self) -> int:
        """Returns the revision that created the key, or 0 if the lock is free."""
        found = self.etcd.call("kv/range", key=self.key).get("kvs")
        return int(found[0]["create_revision"]) if found else 0

    def create_key(self) -> int:
        """Creates the key unless it exists, and returns its revision or 0."""
        reply = self.if_created_at(0, {"request_put": {"key": self.key, "lease": self.lease.id}})
        return int(reply["header"]["revision"]) if reply.get("succeeded") else 0

    def delete_key(self) -> bool:
        """Deletes the key if it is still ours. After a pause it may be the next holder's."""
        return bool(self.if_created_at(self.revision, {"request_delete_range": {"key": self.key}}).get("succeeded"))

    def if_created_at(self, revision: int, then: Json) -> Json:
        condition = {"key": self.key, "target": "CREATE", "result": "EQUAL", "create_revision": revision}
        return self.etcd.call("kv/txn", compare=[condition], success=[then])

    def watch_key(self) -> None:
        """Ends the hold if somebody deletes the key."""
        while not self.lease.ended.wait(self.ttl / 10):
            try:
                if self.holder() != self.revision:
                    self.lease.revoke()
            except Unavailable:
                pass

    def wait_until_over(self) -> None:
        """Returns as soon as the lock has been released or may be lost. It waits for no request."""
        while (remaining := self.lease.remaining()) > 0:
            self.lease.ended.wait(remaining)

    def release(self) -> bool:
        """Gives the lock up, and returns whether it was still held."""
        self.lease.ended.set()  # without a key, it can be left to expire
        try:
            return self.delete_key()
        except Unavailable:
            in_background(self.lease.revoke)
            raise


def in_background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()
