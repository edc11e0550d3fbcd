// The two buttons that settle a call that awaits approval.

import { get, post } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { scopeText } from "../../core/format.js";
import { prose } from "../../forms/controls.js";
import { Draft } from "../../forms/draft.js";
import { field } from "../../forms/form.js";
import { button } from "../../ui/buttons.js";
import { confirmDialog, formDialog } from "../../ui/dialog.js";
import { jsonView } from "../../ui/json-view.js";
import { notice, when } from "../../ui/layout.js";
import { toast } from "../../ui/toast.js";

// What a person must see to decide: the arguments, and the cached values that the run will use.
export function whatWillRun(call) {
  const hasValues = Object.keys(call.substituted ?? {}).length > 0;
  return h(
    "div.stack",
    jsonView(call.arguments, "arguments"),
    hasValues && [h("p", "It will use these cached values:"), jsonView(call.substituted, "cached values")],
  );
}

const reasonField = (draft) =>
  field(draft, "reason", "Reason", prose({ maxlength: 1000, rows: 2 }), {
    hint: "Optional. The caller and its model are told this.",
  });

export function decisionButtons(agent, call, reload) {
  const submit = (decision, draft) => () => post(agent.url("calls", call.id, decision), draft.value);
  const approve = async () => {
    const draft = new Draft({});
    // An identical call may have come, or been approved, since the page was drawn.
    const latest = await get(agent.url("calls", call.id));
    const ended = await formDialog(
      { title: `Approve ${call.tool}?`, verb: "Approve and run", submit: submit("approve", draft) },
      warnings(agent, latest),
      h("p", `It runs at once, in ${scopeText(call.scope)}, with these arguments.`),
      whatWillRun(call),
      reasonField(draft),
    );
    if (ended?.status === "failed") toast(`Approved, but ${call.tool} failed: ${ended.error.message}`, "bad");
    else if (ended)
      toast(`Approved. ${call.tool} ${ended.status === "succeeded" ? "succeeded" : "is running"}.`);
    await reload();
  };
  const deny = async () => {
    const draft = new Draft({});
    const options = { title: `Deny ${call.tool}?`, verb: "Deny call", submit: submit("deny", draft) };
    const outcome = `It will not run in ${scopeText(call.scope)} with these arguments, and the caller is told so.`;
    if (await confirmDialog(options, h("p", outcome), whatWillRun(call), reasonField(draft))) toast("Denied.");
    await reload();
  };
  return h(
    "div.inline",
    button("Deny", deny, { look: "danger" }),
    !call.cannot_approve && button("Approve", approve, { look: "primary" }),
  );
}

/** What a person should know before deciding. */
export const warnings = (agent, call) => [
  call.cannot_approve && notice("warn", call.cannot_approve),
  call.identical?.map((other) =>
    notice(
      "warn",
      "An identical call in this scope, asked ",
      h("a", { href: agent.link("history", other.id) }, when(other.started_at)),
      other.status === "awaiting_approval" ? ", is waiting too." : `, was approved (${other.status}).`,
      " Approving both does it twice.",
    ),
  ),
];
