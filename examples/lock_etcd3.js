// Runs a command under the lock of npm's etcd3.
//
// usage: node lock_etcd3.js HOST:PORT TTL NAME COMMAND...

const { spawn } = require("node:child_process");
const { once } = require("node:events");
const { Etcd3 } = require("etcd3");

const [endpoint, ttl, name, program, ...args] = process.argv.slice(2);

// The job must not block the event loop, which renews the lease.
const runJob = () => once(spawn(program, args, { stdio: "inherit" }), "exit");

new Etcd3({ hosts: endpoint })
  .lock(name)
  .ttl(Number(ttl))
  .do(runJob)
  .then(
    ([code]) => process.exit(code ?? 1),
    (error) => {
      console.error(error.message); // also when the lock is busy
      process.exit(1);
    },
  );
