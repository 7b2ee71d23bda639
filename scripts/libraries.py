#!/usr/bin/python3
"""Renews the table in docs/your-lock.md. That page says what must be installed.

Given names, as in "scripts/libraries.py etcd3gw", it checks only those, and takes the rest from the runs that it has kept.
"""

import importlib.metadata
import json
import pathlib
import re
import subprocess
import sys
from typing import NamedTuple, NotRequired, TypedDict

ETCDLAB = "bin/etcdlab"
PAGE = pathlib.Path("docs/your-lock.md")
RUNS = pathlib.Path("results/local/libraries")
# Long enough for a rival to start before a lease that nobody renews has expired.
TTL = "5s"


class Result(TypedDict):
    scenario: str
    checks: dict[str, dict[str, str]]
    left_out: NotRequired[dict[str, str]]


class Run(TypedDict):
    env: dict[str, str]
    results: list[Result]
    sections: list[dict[str, list[dict[str, list[dict[str, str]]]]]]


class Library(NamedTuple):
    title: str
    flags: list[str]


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def driver(title: str, command: str) -> Library:
    return Library(title, ["--driver", command + " {endpoints} {ttl}"])


def python(name: str) -> Library:
    return driver(f"Python's {name} {importlib.metadata.version(name)}", f"{sys.executable} -B examples/drivers/python/{name}_lock.py")


def check(name: str, *flags: str) -> None:
    (RUNS / f"{name}.json").unlink(missing_ok=True)
    with (RUNS / f"{name}.txt").open("w") as report:
        process = subprocess.run([ETCDLAB, "check", "--ttl", TTL, "--out", RUNS / f"{name}.json", *flags], stdout=report, stderr=report)
    print(f"{report.name}: exit code {process.returncode}", flush=True)


def load(name: str) -> Run:
    path = RUNS / f"{name}.json"
    if not path.exists():
        sys.exit(f"{path} is missing, so {PAGE} is unchanged.")
    run: Run = json.loads(path.read_text())
    return run


def verdict(run: Run, trap: str) -> str:
    return run["results"][0]["checks"].get(trap, {}).get("observed", "-")


def mistakes(run: Run) -> str:
    """Lists what the search found, by the cause that follows the promise in each check's name."""
    checks = next(result["checks"] for result in run["results"] if result["scenario"] == "search")
    found = sorted(f"`{name.split('/')[1]}`" for name, check in checks.items() if "/" in name and check["observed"] == "violated")
    undecided = any(check["observed"] == "unknown" for check in checks.values())
    return (", ".join(found) or "nothing") + " (unfinished)" * undecided


NPM = output("node", "-p", "require('./examples/node_modules/etcd3/package.json').version")
STOCK = driver("Go's `Mutex`", "bin/drivers/stock")
LIBRARIES = {
    "stock": STOCK,
    "etcdctl": Library(
        f"`etcdctl lock` {output('etcdctl', 'version').split()[2]}",
        ["--wrap", "etcdctl --endpoints={endpoints} lock --ttl {ttl} {name} --", "--token-env", "ETCD_LOCK_REV"],
    ),
    "etcd3": python("etcd3"),
    "etcd3gw": python("etcd3gw"),
    "npm-lock": driver(f"npm's etcd3 {NPM}, lock", "node examples/drivers/node/etcd3_lock.js"),
    "npm-election": driver("its election", "node examples/drivers/node/etcd3_election.js"),
    "etcdlab": Library(
        "`etcdlab lock`",
        ["--wrap", ETCDLAB + " lock --endpoints {endpoints} --ttl {ttl} {name} --", "--token-env", "ETCDLAB_TOKEN"],
    ),
    "queue": driver("our `queue`", "bin/drivers/queue"),
    "polling": driver("the polling example", f"{sys.executable} -B examples/your-repo/driver.py"),
}


def measure(name: str) -> None:
    library = LIBRARIES[name]
    check(name, *library.flags)
    if library != STOCK:
        check(f"{name}-mixed", "--traps", "mixed", *library.flags, *STOCK.flags)


if not set(sys.argv[1:]) <= set(LIBRARIES):
    sys.exit(f"The libraries are {', '.join(LIBRARIES)}.")
RUNS.mkdir(parents=True, exist_ok=True)
for name in sys.argv[1:] or LIBRARIES:
    measure(name)

rows = [["Library", "Traps that it fails", "Mistakes that the search finds", "Excludes Go's `Mutex`"], ["---"] * 4]
for name, library in LIBRARIES.items():
    run = load(name)
    excludes = "-" if library == STOCK else verdict(load(f"{name}-mixed"), "mixed")
    traps = [column["check"] for column in run["sections"][0]["tables"][0]["columns"]]
    failed = [f"`{trap}`" + " (unknown)" * (verdict(run, trap) == "unknown") for trap in traps if verdict(run, trap) in ("violated", "unknown")]
    rows.append([library.title, ", ".join(failed) or "none", mistakes(run), {"held": "yes", "violated": "no"}.get(excludes, excludes)])

table = "\n".join("| " + " | ".join(row) + " |" for row in rows)
env = load("stock")["env"]
method = f"Measured with `--ttl {TTL}` on etcd {env['etcd']}, {env['machine'].rsplit(',', 1)[0]}."
PAGE.write_text(re.sub(r"(?s)(<!-- table -->).*(<!-- end -->)", lambda m: f"{m[1]}\n{table}\n\n{method}\n{m[2]}", PAGE.read_text()))
