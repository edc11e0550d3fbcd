import { adminUrl, KEY_REFUSED, Problem, request, session } from "../core/api.js";
import { h } from "../core/dom.js";
import { code, insist } from "../forms/controls.js";
import { Draft } from "../forms/draft.js";
import { field, plainForm, submitButton } from "../forms/form.js";
import { formDialog } from "../ui/dialog.js";
import { notice } from "../ui/layout.js";
import { brand } from "./frame.js";

const REFUSALS = {
  401: KEY_REFUSED,
  403: "That is an agent's key. The console needs an admin key.",
};

export function signIn(reason, enter) {
  const draft = new Draft();
  const submit = async () => {
    await begin(draft.value.key);
    await enter();
  };
  const fields = h(
    "div.stack",
    keyField(draft),
    // Password managers file a password under a user name.
    h("input", { hidden: true, autocomplete: "username", value: "admin" }),
    submitButton("Sign in"),
  );
  return h(
    "main.alone",
    brand(),
    h(
      "div.card.sign-in.stack",
      h("h1", "Sign in"),
      reason && notice("warn", reason),
      plainForm({ submit }, fields),
    ),
    h("p.muted", "No key at hand? ", h("code", "toolstash console"), " opens this page signed in."),
  );
}

/** Asks for another key on top of the page, whose edits would otherwise be lost. */
export function signInAgain(reason) {
  const draft = new Draft();
  const submit = () => begin(draft.value.key);
  const options = {
    title: "Sign in again",
    verb: "Sign in",
    cancel: "Discard changes",
    guardsWork: true,
    submit,
  };
  return formDialog(options, notice("warn", reason, " Your changes are still on the page."), keyField(draft));
}

function keyField(draft) {
  const box = code({ type: "password", autocomplete: "current-password", required: true, read: readKey });
  return field(draft, "key", "Admin key", box, { hint: "It is kept in this tab only, until you close it." });
}

function readKey(pasted) {
  insist(/^[!-~]+$/.test(pasted), "That doesn't look like a key. Paste it again.");
  return pasted;
}

async function begin(key) {
  try {
    await request("GET", adminUrl("agents"), { key });
    session.begin(key);
  } catch (error) {
    const message = REFUSALS[error.status];
    throw message ? new Problem({ errors: [{ path: ["key"], message }] }) : error;
  }
}
