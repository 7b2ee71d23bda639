#!/usr/bin/python3
"""Renews the table in docs/your-lock.md. That page says what must be installed."""

import importlib.metadata
import itertools
import json
import pathlib
import re
import shlex
import subprocess
import sys
from typing import Any

ETCDLAB = "bin/etcdlab"
PAGE = pathlib.Path("docs/your-lock.md")
TRAPS = ["contend", "long-hold", "crash", "pause", "cut-off"]
# Long enough for a rival to start before a lease that nobody renews has expired.
TTL = "5s"


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def python(library: str) -> tuple[str, str, str, None]:
    template = f"{shlex.quote(sys.executable)} examples/lock_{library}.py {{endpoints}} {{ttl}} {{name}}"
    return f"`python3-{library}`", importlib.metadata.version(library), template, None


# Each is a title, a version, a template, and the variable with its token.
WRAPPERS: list[tuple[str, str, str, str | None]] = [
    ("`etcdlab lock`", "", ETCDLAB + " lock --endpoints {endpoints} --ttl {ttl} {name} --", "ETCDLAB_TOKEN"),
    ("`etcdctl lock`", output("etcdctl", "version").split()[2], "etcdctl --endpoints={endpoints} lock --ttl {ttl} {name} --", "ETCD_LOCK_REV"),
    python("etcd3"),
    python("etcd3gw"),
    ("npm's `etcd3`", output("node", "-p", "require('etcd3/package.json').version"), "node examples/lock_etcd3.js {endpoints} {ttl} {name}", None),
]


def check(*flags: str) -> Any:
    run = subprocess.run([ETCDLAB, "check", "--ttl", TTL, "--format", "json", *flags], stdout=subprocess.PIPE)
    if run.returncode not in (0, 1):
        sys.exit(f"{flags} was inconclusive, so {PAGE} is unchanged")
    return json.loads(run.stdout)


excludes: dict[str, list[str]] = {title: [] for title, *_ in WRAPPERS}
for (a, first), (b, second) in itertools.combinations([(wrapper[0], wrapper[2]) for wrapper in WRAPPERS], 2):
    results = check("--traps", "mixed", "--wrap", first, "--wrap", second)["results"]
    if all(result["checks"]["mixed"]["observed"] == "held" for result in results[:2]):
        excludes[a].append(b)
        excludes[b].append(a)

rows = [["Lock", "Version", *(f"`{trap}`" for trap in TRAPS), "Also excludes"], ["---"] * (len(TRAPS) + 3)]
for title, version, template, token in WRAPPERS:
    run = check("--wrap", template, *(["--token-env", token] if token else []))
    verdicts = [run["results"][0]["checks"][trap]["observed"] for trap in TRAPS]
    rows.append([title, version, *(v if v == "held" else f"**{v}**" for v in verdicts), ", ".join(excludes[title]) or "none"])

table = "\n".join("| " + " | ".join(row) + " |" for row in rows)
env = run["env"]
method = f"Measured with `--ttl {TTL}` on etcd {env['etcd']}, {env['machine'].rsplit(',', 1)[0]}."
PAGE.write_text(re.sub(r"(?s)(<!-- table -->).*(<!-- end -->)", lambda m: f"{m[1]}\n{table}\n\n{method}\n{m[2]}", PAGE.read_text()))
