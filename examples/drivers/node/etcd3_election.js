// A driver for the election of npm's etcd3: to acquire is to campaign, and to release is to resign.
// A campaign has no fencing token.
//
// usage: node etcd3_election.js HOST:PORT,... TTL

const readline = require("node:readline");
const { Etcd3 } = require("etcd3");

const [endpoints, ttl] = process.argv.slice(2);
const client = new Etcd3({ hosts: endpoints.split(",") });

/** @type {Map<string, {campaign: import("etcd3").Campaign, state: "waiting" | "leading" | "lost"}>} */
const open = new Map();

/**
 * @param {string} id
 * @param {unknown} error
 */
function fail(id, error) {
  console.log("failed", id, String(error).replace(/\s+/g, " "));
}

/**
 * Ends a campaign that has not won yet.
 * @param {string} id
 * @param {unknown} reason
 */
function withdraw(id, reason) {
  const entry = open.get(id);
  if (entry?.state !== "waiting") return;
  open.delete(id);
  fail(id, reason);
  entry.campaign.resign().catch(console.error);
}

/**
 * @param {string} id
 * @param {string} name
 */
function acquire(id, name) {
  const campaign = client.election(name, Number(ttl)).campaign("candidate");
  open.set(id, { campaign, state: "waiting" });
  campaign.on("elected", () => {
    const entry = open.get(id);
    if (entry?.state !== "waiting") return;
    entry.state = "leading";
    console.log("acquired", id);
  });
  campaign.on("error", (error) => {
    withdraw(id, error);
    const entry = open.get(id);
    if (entry?.state !== "leading") return;
    entry.state = "lost";
    console.log("lost", id);
  });
}

/** @param {string} id */
function release(id) {
  const resigning = open.get(id)?.campaign.resign();
  open.delete(id);
  resigning?.then(
    () => console.log("released", id),
    (error) => fail(id, error),
  );
}

console.log("ready node-etcd3-election lost cancel concurrent fifo");
readline
  .createInterface(process.stdin)
  .on("line", (line) => {
    const [verb, id, name] = line.split(" ");
    if (verb === "acquire") acquire(id, name);
    else if (verb === "cancel") withdraw(id, "cancelled");
    else if (verb === "release") release(id);
  })
  .on("close", () => process.exit());
