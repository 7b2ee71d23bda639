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
 * The library does not wait for a busy lock, so this tries until it is free.
 * @param {string} name
 */
async function acquire(name) {
  for (;;) {
    try {
      return await client.lock(name).ttl(Number(ttl)).acquire();
    } catch (error) {
      if (!(error instanceof EtcdLockFailedError)) throw error;
      await sleep(50);
    }
  }
}

async function serve() {
  /** @type {import("etcd3").Lock | undefined} */
  let held;
  console.log("ready node-etcd3");
  for await (const line of readline.createInterface(process.stdin).on("close", () => process.exit())) {
    const [verb, id, name] = line.split(" ");
    try {
      if (verb === "acquire") {
        held = await acquire(name);
        console.log("acquired", id);
      } else if (verb === "release") {
        await held?.release();
        console.log("released", id);
      }
    } catch (error) {
      console.log("failed", id, String(error).replace(/\s+/g, " "));
    }
  }
}

serve();
