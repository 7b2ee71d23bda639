"""Runs a command under the lock of python-etcd3.

usage: lock_etcd3.py HOST:PORT TTL NAME COMMAND...
"""

import subprocess
import sys

import etcd3

endpoint, ttl, name, *command = sys.argv[1:]
host, port = endpoint.rsplit(":", 1)

lock = etcd3.client(host=host, port=int(port)).lock(name, ttl=int(ttl))
if not lock.acquire():
    sys.exit("the lock is busy")
try:
    sys.exit(subprocess.call(command))
finally:
    lock.release()
