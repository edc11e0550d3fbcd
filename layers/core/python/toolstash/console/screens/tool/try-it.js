// Calls the saved tool, or runs its tests, in a scope of the operator's choice.

import { post, request } from "../../core/api.js";
import { fill, h, live, withCode } from "../../core/dom.js";
import { dollars, elapsed, plural, scopeText } from "../../core/format.js";
import { clone, same } from "../../core/json.js";
import { Draft } from "../../forms/draft.js";
import { showInvalidInputs, clearErrors } from "../../forms/errors.js";
import { field, plainForm, submitButton, toggle } from "../../forms/form.js";
import { scopeHeaders, scopePicker } from "../../forms/scope.js";
import { button } from "../../ui/buttons.js";
import { cacheExplanation, cacheSummary, callOutcome, statusBadge } from "../../ui/call.js";
import { confirmOrAbandon } from "../../ui/dialog.js";
import { badge, card, notice, padded } from "../../ui/layout.js";
import { argumentsEditor } from "./arguments.js";
import { alwaysNeedsApproval, doesBoth } from "./records.js";

const WAIT_SECONDS = 20;
const SAFE_METHODS = ["GET", "HEAD", "OPTIONS"];

/** `tool` is as the gateway lists it. */
export function tryIt(agent, tool) {
  const { name } = tool;
  const scope = scopePicker(agent);
  const draft = new Draft({ source: "try" });
  const output = h("div.try-output", { role: "status" });
  const unsaved = h(
    "div",
    { hidden: true },
    notice("info", "This runs the saved tool, without your unsaved changes."),
  );
  // The tool's definition as it is saved, and the one that the output is about.
  let stored, tried;
  // A reply that comes after the output was emptied goes into an element that is no longer on the page.
  const outputAbout = (definition) => {
    tried = definition;
    return fill(output, h("div")).firstChild;
  };
  const submit = () => showCall(outputAbout(stored), agent, name, draft.value, scope.value());
  const test = async (definition) => {
    clearErrors(scope.element);
    if (showInvalidInputs(scope.element)) return;
    const edited = definition && clone(definition.tools[name]);
    if (edited && (await mayWrite(agent, tool, definition))) await confirmWrites(edited, scope.value());
    const query = { ...scope.value(), refresh: draft.value.refresh };
    await showTests(outputAbout(edited ?? stored), agent, name, query, definition);
  };
  const inputs = live("div", () => field(draft, "arguments", "Arguments", argumentsEditor(tool.parameters)));
  const hasTests = () => tool.tests?.length > 0;
  const canTest = () => hasTests() && !alwaysNeedsApproval(tool);
  const controls = live("div.stack", () => [
    tool.is_write
      ? notice("warn", `This tool ${doesBoth(tool) ? "may" : "is a"} write, and trying it really runs it.`)
      : tool.may_write && notice("warn", "This tool may call a write, and trying it really runs that."),
    toggle(draft, "refresh", "Refresh: run even if a result is stored"),
    toggle(draft, "for_model", "Show what a model would see"),
    h("div.inline", submitButton("Run"), canTest() && button("Run tests", () => test())),
    hasTests() && !canTest() && h("p.hint", "Its tests can't run, since each call needs approval."),
  ]);
  const about = "It shares one cache with your agent's calls.";
  const page = plainForm({ submit }, h("div.stack", scope.element, inputs, unsaved, controls));
  const body = live("div", () =>
    tool.caller ? h("p.muted", "It runs in your agent's own process, so only your agent can call it.") : page,
  );
  return {
    element: card({ title: "Try It", about }, h("div.padded", body), output),
    testUnsaved: test,
    follow(isUnsaved, { original, value }) {
      unsaved.hidden = !isUnsaved;
      stored = original;
      if (!same(tried, original) && !same(tried, value)) fill(output);
    },
    useTool(saved) {
      const [before, now] = [tool, saved].map(({ parameters }) => parameters?.properties ?? {});
      const isRedrawn = !same(saved.parameters, tool.parameters);
      const isGone = (argument) => Object.hasOwn(before, argument) && !Object.hasOwn(now, argument);
      const kept = Object.entries(draft.value.arguments ?? {}).filter(([argument]) => !isGone(argument));
      draft.set("arguments", Object.fromEntries(kept));
      tool = saved;
      if (isRedrawn) inputs.redraw();
      controls.redraw();
      body.redraw();
    },
  };
}

/** Settings such as reuse make a read of any request, and may be left over from when it was a GET. */
async function mayWrite(agent, saved, definition) {
  const { may_write: writers } = await post(agent.url("check"), definition);
  const [before, now] = [saved, definition.tools[saved.name]].map(({ http }) => http?.method ?? "GET");
  return saved.may_write || writers.includes(saved.name) || (now !== before && !SAFE_METHODS.includes(now));
}

function confirmWrites({ tests, http }, scope) {
  const effect = http ? `sends its ${http.method ?? "GET"} request` : "runs the tool";
  return confirmOrAbandon(
    { title: "Test a tool that may write?", verb: `Run ${plural(tests.length, "test")}` },
    `Each test really ${effect}, as ${scopeText(scope)}. What it changes stays changed.`,
  );
}

async function showCall(output, agent, name, { for_model: isForModel, ...body }, scope) {
  const headers = { ...scopeHeaders(scope), ...(isForModel && { "Toolstash-For-Model": "true" }) };
  const url = agent.endpoint;
  let { body: call } = await request("POST", `${url}/tools/${name}/calls`, { body, headers });
  fill(output, callReport(agent, call, isForModel)).scrollIntoView({ block: "nearest" });
  while (call.status === "running" && output.isConnected) {
    ({ body: call } = await request("GET", `${url}/calls/${call.id}`, {
      headers,
      query: { wait: WAIT_SECONDS },
    }));
    fill(output, callReport(agent, call, isForModel));
  }
}

function asModelSees({ status, hidden, preview }) {
  if (preview) return notice("info", preview.notice);
  return status === "succeeded" && !hidden && h("p.hint", "A model gets all of this result.");
}

function callReport(agent, call, isForModel) {
  const isWaiting = call.status === "awaiting_approval";
  const [label, href] = isWaiting
    ? ["Open approvals", agent.link("approvals")]
    : ["Open in history", agent.link("history", call.id)];
  const measures = !isWaiting && h("span.muted", `${elapsed(call.duration_ms)} · ${dollars(call.cost)}`);
  return padded(
    h(
      "div.inline.spread",
      h("span.inline", call.status !== "succeeded" && statusBadge(call), cacheSummary(call)),
      measures,
    ),
    h("p", cacheExplanation(call)),
    isForModel && asModelSees(call),
    callOutcome(call),
    h("a", { href }, label),
  );
}

/** With `definition`, the tests run against that, and store no result. */
async function showTests(output, agent, name, query, definition) {
  const { items } = await post(agent.url("tools", name, "test"), { definition }, query);
  const report = ({ name: title, passed, expect, problem, call }) =>
    h(
      "div.stack.tight",
      h(
        "div.inline.spread",
        h("span.inline", passed ? badge("Passed", "good") : badge("Failed", "bad"), title),
        h("a", { href: agent.link("history", call.id) }, cacheSummary(call)),
      ),
      !passed && expect && h("p", "Expected ", h("code", expect), " to be true of the result."),
      problem && h("p.error-text", withCode(problem)),
      !passed && callOutcome(call),
    );
  const passed = items.filter((item) => item.passed).length;
  const tally = `${passed} of ${plural(items.length, "test")} passed${definition ? " with your changes" : ""}`;
  fill(output, padded(h("h3", tally), items.map(report)));
  output.scrollIntoView({ block: "nearest" });
}
