// Runs inside the engine, around a tool's source. Its value is the function that takes each line from the parent.
//   In:  {source, args, tools} to start; {id, result, nextPage, content} or {id, error} for a nested call; {idle} when no job is left.
//        A line starts with a space if it holds a decimal that a double would round.
//   Out: `log TEXT`, `call ID NAME ARGUMENTS`, `done RESULT`, `fail TEXT`, with TEXT and the values as JSON.
(() => {
  "use strict";
  const { sendLine } = globalThis;
  delete globalThis.sendLine;
  // `join` makes a flat string. `+` can make a rope, which the Python binding can't read.
  const send = (...fields) => sendLine(fields.join(" "));
  const { parse, stringify, rawJSON } = JSON;

  // Stack traces name no file, so the source is set below this many lines to tell its frames from ours.
  const OFFSET = 1000;
  const LOG_LINES = 200;
  const LINE_CHARACTERS = 1000;
  const waiting = new Map();
  const replies = new WeakMap();
  let calls = 0;
  let logged = 0;
  let unlisted;

  // A long decimal is a double to the code, and gets its digits back on the way out: by its place if it is still
  // there, or else by its value, unless that stands for several decimals or is short enough to be a coincidence.
  const MOST_REMEMBERED = 10000;
  const digitsByPlace = new WeakMap();
  const digitsByValue = new Map();
  // JavaScript has no 2.0, so that too is remembered by its place, as far as the engine's memory allows.
  const WHOLE_FLOAT = /\d(\.0|e\d+)[,\]}]/;
  const MOST_WHOLE_FLOATS = 50000;
  let wholeFloats = 0;

  const keepInteger = (_, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;

  function keepDigits(key, value, { source }) {
    if (typeof value !== "number" || /^-?\d+$/.test(source)) return keepInteger(key, value, { source });
    if (Number.isSafeInteger(value) && ++wholeFloats > MOST_WHOLE_FLOATS) return value;
    if (source !== `${value}`) digitsByPlace.set(this, (digitsByPlace.get(this) ?? new Map()).set(key, source));
    if (digitsByValue.has(value)) {
      if (digitsByValue.get(value) !== source) digitsByValue.set(value, undefined);
    } else if (digitsByValue.size < MOST_REMEMBERED && Number(value.toPrecision(12)) !== value) {
      digitsByValue.set(value, source);
    }
    return value;
  }

  function withDigits(key, value) {
    if (typeof value === "bigint") return rawJSON(`${value}`);
    if (typeof value !== "number") return value;
    const placed = digitsByPlace.get(this)?.get(key);
    const source = Number(placed) === value ? placed : digitsByValue.get(value);
    return source ? rawJSON(source) : value;
  }

  function read(text) {
    if (text[0] === " " || WHOLE_FLOAT.test(text)) return parse(text, keepDigits);
    return parse(text, /\d{16}/.test(text) ? keepInteger : undefined);
  }

  const write = (value) => stringify(value, withDigits) ?? "null";
  const say = (kind, text) =>
    send(kind, stringify(text.length > LINE_CHARACTERS ? `${text.slice(0, LINE_CHARACTERS)}…` : text));

  function show(value) {
    try {
      return typeof value === "object" && !(value instanceof Error) ? write(value) : String(value);
    } catch {
      return "[an object that is not JSON]";
    }
  }

  function log(...values) {
    logged += 1;
    if (logged <= LOG_LINES) say("log", values.map(show).join(" "));
    else if (logged === LOG_LINES + 1) say("log", "[later lines were dropped]");
  }

  function fail(error) {
    // With no memory left to make an Error, the engine throws null.
    if (error === null) return say("fail", "The code ran out of memory, or threw null.");
    const lines = [...String(error?.stack).matchAll(/<input>:(\d+)/g)].map((match) => match[1] - OFFSET);
    const line = lines.find((number) => number > 0);
    const calledUnlisted = unlisted && error instanceof TypeError && error.message === "not a function";
    const advice = calledUnlisted ? `. There is no tools.${unlisted}: add ${unlisted} to \`code.tools\`.` : "";
    say("fail", show(error) + (line ? ` (line ${line})` : "") + advice);
  }

  function call(name, args = {}) {
    const error = new Error(); // Made now, while the caller's line is on the stack.
    return new Promise((resolve, reject) => {
      const text = write(args);
      waiting.set(++calls, { name, error, resolve, reject });
      send("call", calls, name, text);
    });
  }

  function settle(reply) {
    const { name, error, resolve, reject } = waiting.get(reply.id);
    waiting.delete(reply.id);
    const { nextPage, content } = reply;
    if (reply.result instanceof Object) replies.set(reply.result, { nextPage, content });
    if (!reply.error) return resolve(reply.result);
    reject(Object.assign(error, reply.error, { message: `${name} failed: ${reply.error.message}` }));
  }

  async function start({ source, args, tools: names }) {
    globalThis.console = { log, info: log, warn: log, error: log, debug: log };
    globalThis.nextPage = (result) => replies.get(result)?.nextPage ?? null;
    globalThis.contentOf = (result) => replies.get(result)?.content ?? [];
    const listed = Object.fromEntries(names.map((name) => [name, (given) => call(name, given)]));
    const tools = new Proxy(listed, {
      // The engine's own error doesn't say what wasn't a function.
      get(_, name) {
        unlisted = name in listed ? undefined : String(name);
        return listed[name];
      },
    });
    const run = (0, eval)(`${"\n".repeat(OFFSET)}(async function (args, tools) {${source}\n})`);
    send("done", write(await run(args, tools)));
  }

  return (line) => {
    const message = read(line);
    if (message.id) settle(message);
    else if (!message.idle) start(message).catch(fail);
    // The parent stops reading at `done` or `fail`, so it sees this only from a run that is stuck.
    else if (!waiting.size) say("fail", "The code waits for a promise that can never settle.");
  };
})();
