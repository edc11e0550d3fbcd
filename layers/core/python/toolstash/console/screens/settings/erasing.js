// The card in Settings that erases a person's or an account's data, and follows each erasure to its end.

import { get, post } from "../../core/api.js";
import { fill, h, withCode } from "../../core/dom.js";
import { count, scopeText } from "../../core/format.js";
import { segments } from "../../forms/controls.js";
import { Draft } from "../../forms/draft.js";
import { field, labelled, sideBySide } from "../../forms/form.js";
import { anyEnvironment, scopePart } from "../../forms/scope.js";
import { button } from "../../ui/buttons.js";
import { confirmDialog } from "../../ui/dialog.js";
import { card, notice } from "../../ui/layout.js";

const POLL_MS = 2000;
const EXTENTS = [
  ["person", "One person's"],
  ["account", "A whole account's"],
];

/** `environments()` gives the agent's, as they are saved now. */
export function erasingCard(agent, environments) {
  const erasures = h("div.padded.stack.tight", { role: "status", hidden: true });
  const erase = async () => {
    const draft = new Draft({ environment: environments()[0] });
    const erasure = await askWhom(draft, environments(), () => post(agent.url("erase"), draft.value));
    if (!erasure) return;
    erasures.hidden = false;
    follow(agent, erasure, scopeText(draft.value), erasures.appendChild(h("div")));
  };
  const about = "Their results, values, conversations, history and secrets. Everyone else keeps their hits.";
  const actions = button("Erase…", erase, { look: "danger" });
  return card({ title: "Erase a person or an account", about, actions }, erasures);
}

function askWhom(draft, environments, submit) {
  const personField = () => field(draft, "person", "Person", scopePart({ required: true }));
  const person = h("div", personField());
  // A choice of its own, so that a box left empty never erases a whole account.
  const chooseExtent = (extent) => {
    draft.set("person", undefined);
    fill(person, extent === "person" && personField());
  };
  return confirmDialog(
    { title: "Erase data", about: "This can't be undone.", verb: "Erase for good", submit },
    labelled("Whose", segments(EXTENTS)("person", chooseExtent)),
    sideBySide(
      field(draft, "environment", "Environment", anyEnvironment(environments, { required: true })),
      field(draft, "account", "Account", scopePart({ required: true })),
    ),
    person,
  );
}

async function follow(agent, erasure, whom, line) {
  const unreadable = `The data of ${whom} can no longer be read.`;
  fill(line, notice("info", `${unreadable} It is being deleted, which goes on if you leave.`));
  try {
    while (erasure.status !== "done") {
      await new Promise((wake) => setTimeout(wake, POLL_MS));
      if (!line.isConnected) return;
      erasure = await get(agent.url("erase", erasure.id));
    }
    fill(line, notice("good", `Erased ${whom}. `, deleted(erasure.counts)));
  } catch (error) {
    fill(
      line,
      notice("warn", `${unreadable} How far its deletion has come is unknown. `, withCode(error.message)),
    );
  }
}

function deleted(counts) {
  const some = Object.entries(counts).filter(([, number]) => number);
  const listed = some.map(([kind, number]) => `${kind.replaceAll("_", " ")}: ${count(number)}`);
  return some.length ? `Deleted ${listed.join(", ")}.` : "Nothing was stored for them.";
}
