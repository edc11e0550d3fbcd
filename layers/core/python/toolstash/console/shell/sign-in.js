import { adminUrl, Problem, request, session } from "../core/api.js";
import { h } from "../core/dom.js";
import { code, insist } from "../forms/controls.js";
import { Draft } from "../forms/draft.js";
import { field, form, submitButton } from "../forms/form.js";
import { notice } from "../ui/layout.js";
import { brand } from "./frame.js";

const REFUSALS = {
  401: "That key is not valid. It may have been revoked.",
  403: "That is an agent's key. The console needs an admin key.",
};

export function signIn(reason, enter) {
  const draft = new Draft();
  const submit = async () => {
    await verify(draft.value.key);
    session.begin(draft.value.key);
    await enter();
  };
  const keyBox = code({ type: "password", autocomplete: "current-password", required: true, read: readKey });
  const fields = h(
    "div.stack",
    field(draft, "key", "Admin key", keyBox, { hint: "It is kept in this tab only, until you close it." }),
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
      form({ submit }, fields),
    ),
    h("p.muted", "No key at hand? ", h("code", "toolstash console"), " opens this page signed in."),
  );
}

function readKey(pasted) {
  insist(/^[!-~]+$/.test(pasted.trim()), "That doesn't look like a key. Paste it again.");
  return pasted.trim();
}

async function verify(key) {
  try {
    await request("GET", adminUrl("agents"), { key });
  } catch (error) {
    const message = REFUSALS[error.status];
    throw message ? new Problem({ errors: [{ path: ["key"], message }] }) : error;
  }
}
