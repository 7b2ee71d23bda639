"""Runs a command under the lock of etcd3gw, which talks to etcd's HTTP gateway.

usage: lock_etcd3gw.py HOST:PORT TTL NAME COMMAND...
"""

import subprocess
import sys

from etcd3gw.client import Etcd3Client

endpoint, ttl, name, *command = sys.argv[1:]
host, port = endpoint.rsplit(":", 1)

lock = Etcd3Client(host=host, port=int(port), api_path="/v3/").lock(name, ttl=int(ttl))
if not lock.acquire():
    sys.exit("the lock is busy")
try:
    sys.exit(subprocess.call(command))
finally:
    lock.release()
