"""The driver of examples/your-repo, with one flaw planted in its lock.

usage: flawed_driver.py FLAW HOST:PORT,... TTL
"""

import pathlib
import sys
import threading

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[3] / "examples" / "your-repo"))

from driver import serve  # noqa: E402
from lock import Lease, Lock  # noqa: E402


class LookThenPut(Lock):
    """Puts the key after seeing the lock free, so two clients can both put it. The trap is contend."""

    def create_key(self) -> int:
        self.etcd.call("kv/put", key=self.key, lease=self.lease.id)
        return self.holder()


class NoRenewal(Lock):
    """Believes in a lease that it never renews. The trap is long-hold."""

    def acquire(self, cancelled: threading.Event) -> int:
        setattr(Lease, "renew", lambda _: True)
        return super().acquire(cancelled)

    def watch_key(self) -> None:
        pass


class NoLease(Lock):
    """Puts the key without its lease, so the key outlives its holder. The trap is crash."""

    def create_key(self) -> int:
        reply = self.if_created_at(0, {"request_put": {"key": self.key}})
        return int(reply["header"]["revision"]) if reply.get("succeeded") else 0


class ConstantToken(Lock):
    """Gives every holder the same token. The trap is pause."""

    def acquire(self, cancelled: threading.Event) -> int:
        super().acquire(cancelled)
        return 1


class PlainDelete(Lock):
    """Deletes the key whoever holds it. The trap is stale-release."""

    def delete_key(self) -> bool:
        self.etcd.call("kv/deleterange", key=self.key)
        return True


FLAWS: dict[str, type[Lock]] = {
    "look-then-put": LookThenPut,
    "no-renewal": NoRenewal,
    "no-lease": NoLease,
    "constant-token": ConstantToken,
    "plain-delete": PlainDelete,
}

serve(sys.argv[2], sys.argv[3], FLAWS[sys.argv[1]])
