// Runs an example's handlers beside a real sidecar, with its data in a temporary folder.
// In your own service the handlers are routes, and the sidecar is already there.

const { execFileSync, spawn } = require("node:child_process");
const { once } = require("node:events");
const { existsSync, mkdtempSync, rmSync, writeFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { tmpdir } = require("node:os");
const path = require("node:path");
const { json } = require("node:stream/consumers");
const { setTimeout: sleep } = require("node:timers/promises");

/**
 * @typedef {{results: {job: string, key: string, outcome: string, result: any, error?: string}[], next?: string}} Results
 * @typedef {{jobName: string, runId: string, source: string, key: string, input: any, checkpoint: any,
 *   parent?: {key?: string, runId: string}, children?: Results & {failed: number}, signals?: {name: string, input: any}[]}} Call
 * @typedef {Record<string, (call: Call) => unknown>} Handlers by job
 */

const root = path.join(__dirname, "../../..");

/** Fails a run for good, with a 422. Any other error is a 500, and is retried. */
class Fail extends Error {}

/**
 * Sends JSON to a sidecar, and gives its answer.
 * @param {string} method
 * @param {string} url
 * @param {unknown} [body]
 * @returns {Promise<any>}
 */
async function request(method, url, body) {
  const response = await fetch(url, { method, body: JSON.stringify(body) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @param {import("node:http").Server} server */
async function listen(server) {
  await once(server.listen({ host: "127.0.0.1", port: 0 }), "listening");
  return `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
}

function findProgram() {
  const folders = [...(process.env.PATH ?? "").split(path.delimiter), path.join(root, "bin")];
  const found = folders.map((folder) => path.resolve(folder, "shardcar")).find(existsSync);
  if (!found) execFileSync("make", ["-C", root, "build"], { stdio: "inherit" });
  return found ?? path.join(root, "bin/shardcar");
}

class Sidecar {
  program = findProgram();
  /** @type {import("node:child_process").ChildProcess | undefined} */
  process;

  /**
   * @param {string} folder
   * @param {string} address
   * @param {string} app
   */
  constructor(folder, address, app) {
    this.address = address;
    const env = {
      ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("SHARDCAR_"))),
      SHARDCAR_JOBS_FILE: "jobs.yaml", SHARDCAR_APP_URL: `http://${app}`, SHARDCAR_LISTEN: address,
      SHARDCAR_LOG_LEVEL: "error", SHARDCAR_LOG_FORMAT: "text",
    };
    /** @type {import("node:child_process").SpawnOptions} */
    this.options = { cwd: folder, env, stdio: "inherit" };
  }

  async start() {
    this.process = spawn(this.program, this.options);
    while (!(await request("GET", `http://${this.address}/readyz`).catch(() => sleep(50)))) {
      if (this.process.exitCode !== null || this.process.signalCode) throw new Error("the sidecar did not start");
    }
  }

  async stop() {
    if (this.process?.kill()) await once(this.process, "exit");
  }

  /**
   * Makes a request under /v1/jobs.
   * @param {string} method
   * @param {string} route
   * @param {unknown} [body]
   */
  api(method, route, body) {
    return request(method, `http://${this.address}/v1/jobs${route}`, body);
  }

  /**
   * Types a command, as an operator would.
   * @param {string} line
   */
  async command(line) {
    console.log(`\n$ shardcar ${line}`);
    await once(spawn("sh", ["-c", `"$0" ${line}`, this.program], this.options), "exit");
  }
}

/**
 * Runs a story beside the sidecar of the given jobs. Each is a task job, unless settings has others for it.
 * @param {Handlers} handlers
 * @param {(sidecar: Sidecar) => Promise<void>} story
 * @param {Record<string, object>} [settings]
 */
async function run(handlers, story, settings = {}) {
  const app = createServer(async (incoming, response) => {
    try {
      const call = /** @type {Call} */ (await json(incoming));
      response.end(JSON.stringify(await handlers[call.jobName](call)));
    } catch (error) {
      response.writeHead(error instanceof Fail ? 422 : 500).end(error instanceof Error ? error.message : String(error));
    }
  });
  const folder = mkdtempSync(path.join(tmpdir(), "shardcar-example-"));
  const jobs = Object.keys(handlers).map((name) => ({ name, ...(settings[name] ?? { tasks: true }) }));
  writeFileSync(path.join(folder, "jobs.yaml"), JSON.stringify({ jobs }));
  const free = createServer();
  const sidecar = new Sidecar(folder, await listen(free), await listen(app));
  await once(free.close(), "close");
  try {
    await sidecar.start();
    await story(sidecar);
  } finally {
    await sidecar.stop();
    app.close();
    rmSync(folder, { recursive: true });
  }
}

module.exports = { Fail, Sidecar, request, run };
