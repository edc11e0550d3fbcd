import { get, list, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { someOf } from "../core/format.js";
import { same } from "../core/json.js";
import { Draft } from "../forms/draft.js";
import { toggle } from "../forms/form.js";
import { differences } from "../forms/merging.js";
import { load } from "../forms/saving.js";
import { rowButton } from "../ui/buttons.js";
import { changeList } from "../ui/changes.js";
import { formDialog, viewDialog } from "../ui/dialog.js";
import { jsonView } from "../ui/json-view.js";
import { badge, none, pageHeader, when } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { toast } from "../ui/toast.js";
import { consequences, environmentsOf } from "./settings/consequences.js";

export default async function versions({ agent, thenReload }) {
  const all = await list(agent.url("versions"));
  const actions = ({ version, current }) => [
    !current && rowButton("Roll back", `to version ${version}`, thenReload(rollBack, agent, version)),
    rowButton("View", `version ${version}`, () => view(agent, version)),
  ];
  const number = ({ version, current }) =>
    h("span.inline", h("span.name", `${version}`), current && badge("Current", "good"));
  const columns = [
    ["Version", number],
    ["What changed", whatChanged, "wide"],
    ["Applied", ({ applied_at: time }) => (time ? when(time) : none())],
    ["By", ({ applied_by: name }) => name ?? none()],
    ["Actions", actions, "actions"],
  ];
  const about = "The agent's last 20 definitions. Rolling back applies an earlier one as a new version.";
  return [pageHeader({ title: "Versions", about }), h("div.card", table(columns, all))];
}

const whatChanged = ({ changed, changes, restores }) => [
  changes ? h("code", someOf(changed, changes)) : none(),
  restores && h("p.hint", `Rolled back to version ${restores}`),
];

async function view(agent, version) {
  const definition = await get(agent.url("versions", version));
  return viewDialog({ title: `Version ${version}`, wide: true }, jsonView(definition, "definition"));
}

function changesBetween(current, earlier) {
  const changes = differences(current, earlier);
  const [now, after] = [current, earlier].map(environmentsOf);
  const isReordered = !same(now, after) && same(now.toSorted(), after.toSorted());
  if (isReordered) changes.unshift({ path: ["environments"], mine: now, theirs: after });
  return changes.map(({ path, mine, theirs }) => ({
    place: path.join("."),
    sides: [
      ["Now", mine],
      ["After", theirs],
    ],
  }));
}

async function rollBack(agent, version) {
  const [current, earlier] = await Promise.all([load(agent.url()), get(agent.url("versions", version))]);
  const changes = changesBetween(current.body, earlier);
  const noChange = same(current.body, earlier)
    ? "It is the same as the current definition."
    : "Only the order differs, such as that of the tools, or of the fields in a request's body.";
  const draft = new Draft({ version });
  const submit = async () => {
    // With If-Match, what is undone is what the dialog showed.
    await request("POST", agent.url("rollback"), {
      body: draft.value,
      headers: { "If-Match": current.etag },
    });
    toast(`Rolled back to version ${version}.`);
  };
  const about = "Each tool that this changes starts with no stored results.";
  return formDialog(
    { title: `Roll back to version ${version}?`, about, verb: "Roll back", wide: true, submit },
    consequences(current.body, earlier),
    changes.length ? changeList(changes) : h("p", noChange),
    toggle(draft, "force", "Force it", { hint: "Even if that deletes keys or secrets' values, for good." }),
    changes.some(({ place }) => place.startsWith("sign_in")) &&
      toggle(draft, "same_people", "The same people", {
        hint: "Even if a sign-in gets another issuer or claim: every ID still means the same person.",
      }),
  );
}
