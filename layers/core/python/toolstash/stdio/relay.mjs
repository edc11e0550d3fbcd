// The handler of an `npx` server's Lambda function. It does what relay.py does, which Lambda's Node.js can't run.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { deflateSync } from "node:zlib";

const INHERITED = ["LANG", "LD_LIBRARY_PATH", "PATH", "USER"];
const LONGEST_LINE = 12 * 1024 * 1024;
const LARGEST_PACKED = 4 * 1024 * 1024;
const START_BYTES = 1024 * 1024;
const OUTPUT_BYTES = 64 * 1024;
const TICK_MS = 100;
const GRACE_MS = 500;
const STARTING_MS = 180_000;
const NEWLINE = Buffer.from("\n");

const here = (name) => fileURLToPath(new URL(name, import.meta.url));
const launch = JSON.parse(readFileSync(here("launch.json"), "utf8"));
let warm = null;

export async function handler({ env, deadline, handshake, request }) {
  const unlisted = Object.keys(env).filter((name) => !launch.settable.includes(name));
  if (unlisted.length) return { failure: "unlisted", detail: unlisted.join(", ") };
  const unset = launch.required.filter((name) => !Object.hasOwn(env, name));
  if (unset.length) return { failure: "unset", detail: unset.join(", ") };
  if (Date.now() >= deadline * 1000) return { failure: "timeout" };

  // One that exited while it was starting has yet to tell a caller why.
  if (warm && !(sameEnv(warm.env, env) && (warm.isStarting || (await warm.wake())))) await stop();
  try {
    warm ??= await Server.start(env);
  } catch (error) {
    return { failure: "unstarted", detail: error.code };
  }
  const server = warm;
  let sent = false;
  try {
    if (handshake && !server.hasShakenHands) {
      const line = await server.greet(handshake[0], deadline);
      if (!("result" in messageIn(line))) return { refusal: packed(line), output: server.output };
      server.tell(handshake[1]);
      server.hasShakenHands = true;
    }
    sent = true;
    return answered(await server.ask(request, deadline));
  } catch (failed) {
    if (failed.failure === "timeout" && server.isStarting) return { failure: "starting", output: server.output };
    await stop();
    if (failed instanceof Error) throw failed;
    return { ...failed, sent, output: server.output };
  }
}

async function stop() {
  const server = warm;
  warm = null;
  await server.stop();
}

class Server {
  hasShakenHands = false;
  #unread = [];
  #unreadBytes = 0;
  #output = Buffer.alloc(0);
  // The last request: its `id`, and how to settle it.
  #asked = null;
  // The answer to the handshake, until a call has taken it.
  #greeting = null;
  // Only the time that calls wait for it counts, since Lambda freezes it between them.
  #patience = STARTING_MS;
  #ending = null;

  static async start(env) {
    const server = new Server(env);
    await once(server.child, "spawn");
    return server;
  }

  constructor(env) {
    this.env = env;
    this.scratch = mkdtempSync(join(tmpdir(), "server-"));
    const inherited = Object.fromEntries(INHERITED.map((name) => [name, process.env[name]]));
    const [script, ...words] = launch.command;
    this.child = spawn(process.execPath, [here(script), ...words], {
      cwd: this.scratch,
      env: { ...inherited, HOME: this.scratch, TMPDIR: this.scratch, ...launch.env, ...env },
      detached: true,
    });
    this.child.stdin.on("error", () => {});
    this.child.stdout.on("data", (chunk) => this.#read(chunk));
    this.child.stderr.on("data", (chunk) => this.#note(chunk));
    // A child of its own may hold the pipes open, so their end can't be waited for.
    this.exited = new Promise((resolve) => this.child.on("exit", (code, signal) => resolve(code ?? signal)));
    this.exited.then(async (status) => {
      await sleep(TICK_MS);
      this.#ending = { failure: "exited", detail: status };
      this.#fail("exited", status);
    });
  }

  get output() {
    return this.#output.toString();
  }

  get isStarting() {
    return this.#greeting !== null && this.#patience > 0;
  }

  /** Whether it still runs. What it logged before is dropped, as that may be about another's call. */
  async wake() {
    // Lambda froze this process after the last call, so what has happened since is heard only now.
    await sleep(0);
    this.#output = Buffer.alloc(0);
    return this.child.exitCode === null && this.child.signalCode === null;
  }

  tell(message) {
    this.child.stdin.write(`${message}\n`);
  }

  /** The line that answers the handshake, which an earlier call may have sent. */
  async greet(initialize, deadline) {
    this.#greeting ??= this.#send(initialize);
    const began = Date.now();
    try {
      const line = await this.#by(deadline, this.#greeting);
      this.#greeting = null;
      return line;
    } finally {
      this.#patience -= Date.now() - began;
    }
  }

  /** The line that answers the request. */
  ask(request, deadline) {
    this.#greeting = null;
    return this.#by(deadline, this.#send(request));
  }

  #send(request) {
    if (this.#ending) return Promise.reject(this.#ending);
    return new Promise((resolve, reject) => {
      this.#asked = { id: String(JSON.parse(request).id), resolve, reject };
      this.tell(request);
    });
  }

  #by(deadline, answer) {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        this.#note(Buffer.concat(this.#unread));
        reject({ failure: "timeout" });
      }, deadline * 1000 - Date.now());
      answer.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }

  async stop() {
    this.child.stdin.destroy();
    this.#signalGroup("SIGTERM");
    await Promise.race([this.exited, sleep(GRACE_MS)]);
    this.#signalGroup("SIGKILL");
    await this.exited;
    this.child.stdout.destroy();
    this.child.stderr.destroy();
    rmSync(this.scratch, { recursive: true, force: true, maxRetries: 2 });
  }

  #signalGroup(signal) {
    try {
      process.kill(-this.child.pid, signal);
    } catch (error) {
      if (error.code !== "ESRCH") throw error;
    }
  }

  #fail(failure, detail) {
    this.#note(Buffer.concat(this.#unread));
    this.#asked?.reject({ failure, detail });
  }

  #read(chunk) {
    for (let end; (end = chunk.indexOf(NEWLINE)) >= 0; chunk = chunk.subarray(end + 1)) {
      this.#take(Buffer.concat([...this.#unread.splice(0), chunk.subarray(0, end)]));
      this.#unreadBytes = 0;
    }
    this.#unread.push(chunk);
    this.#unreadBytes += chunk.length;
    if (this.#unreadBytes > LONGEST_LINE) {
      const start = Buffer.concat(this.#unread.splice(0), START_BYTES);
      this.#unreadBytes = 0;
      this.#fail("oversized", packed(start));
    }
  }

  #take(line) {
    const message = messageIn(line);
    if ("method" in message) this.#answerRequest(message);
    else if (String(message.id) === this.#asked?.id && ("result" in message || "error" in message)) {
      this.#asked.resolve(line);
    } else if (message.id == null) this.#note(Buffer.concat([line, NEWLINE]));
  }

  #note(output) {
    const room = OUTPUT_BYTES - this.#output.length;
    if (room) this.#output = Buffer.concat([this.#output, output.subarray(0, room)]);
  }

  /** A server may ask for what we never offered, and then waits for the refusal. */
  #answerRequest({ id, method }) {
    if (id === undefined || this.child.stdin.writableLength > LONGEST_LINE) return;
    const error = { code: -32601, message: "toolstash offers no such capability." };
    this.tell(JSON.stringify({ jsonrpc: "2.0", id, ...(method === "ping" ? { result: {} } : { error }) }));
  }
}

function sameEnv(one, other) {
  const names = Object.keys(one);
  return names.length === Object.keys(other).length && names.every((name) => one[name] === other[name]);
}

/** Empty for a line that is no message. */
function messageIn(line) {
  try {
    return Object(JSON.parse(line.toString().trim()));
  } catch {
    return {};
  }
}

function answered(line) {
  const compressed = deflateSync(line, { level: 1 });
  if (compressed.length <= LARGEST_PACKED) return { answer: compressed.toString("base64") };
  return { failure: "oversized", detail: packed(line.subarray(0, START_BYTES)), sent: true };
}

const packed = (line) => deflateSync(line, { level: 1 }).toString("base64");
