// A driver for the lock of npm's etcd3. The lock renews its own lease, but has no fencing token and
// no way to say that it was lost, so this is a driver with no abilities.
//
// usage: node etcd3_lock.js HOST:PORT,... TTL

const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { Etcd3, EtcdLockFailedError } = require("etcd3");

const [endpoints, ttl] = process.argv.slice(2);
const client = new Etcd3({ hosts: endpoints.split(",") });

/**
 * The library does not wait for a busy lock, so this tries until it is free. Unlike acquire(), do()
 * also ends the lease of an attempt that failed.
 * @param {string} name
 * @param {() => Promise<void>} work
 */
async function withLock(name, work) {
  for (;;) {
    try {
      return await client.lock(name).ttl(Number(ttl)).do(work);
    } catch (error) {
      if (!(error instanceof EtcdLockFailedError)) throw error;
      await sleep(50);
    }
  }
}

let release = () => {};

/**
 * @param {string} id
 * @param {string} name
 */
function acquire(id, name) {
  /** @type {() => Promise<void>} */
  const hold = () =>
    new Promise((resolve) => {
      release = resolve;
      console.log("acquired", id);
    });
  withLock(name, hold).then(
    () => console.log("released", id),
    (error) => console.log("failed", id, String(error).replace(/\s+/g, " ")),
  );
}

console.log("ready node-etcd3");
readline
  .createInterface(process.stdin)
  .on("line", (line) => {
    const [verb, id, name] = line.split(" ");
    if (verb === "acquire") acquire(id, name);
    else if (verb === "release") release();
  })
  .on("close", () => process.exit());
