// Creating, editing and deleting a named part of an agent, such as a cache or an upstream, in dialogs.
//
// A `kind` of part has its `section` of the definition, a `noun`, an `example` of a name, `fields(draft)` for
// all but the name, and the warning `whenDeleted`. It may have `shapesResults`, `wide`, a `verb` other than
// "Create", and `beforeSave(name, draft)`. With `hasRoute` it is saved by itself. Otherwise it is saved as
// a change to the whole agent. `fields` also gets `{ name, definition }`, the latter only without a route.

import { list, Problem, remove } from "../core/api.js";
import { someOf } from "../core/format.js";
import { createButton, rowButton } from "../ui/buttons.js";
import { confirmDelete, formDialog } from "../ui/dialog.js";
import { toast } from "../ui/toast.js";
import { newName } from "./controls.js";
import { Draft } from "./draft.js";
import { labelled } from "./form.js";
import { create, keepResultsOption, load, save, withPart } from "./saving.js";

/** The buttons for one kind of part. */
export const partButtons = (agent, thenReload, kind) => ({
  create: () => createButton(`${kind.verb ?? "Create"} ${kind.noun}`, thenReload(editPart, agent, kind)),
  editAndDelete: (name) => [
    rowButton("Edit", name, thenReload(editPart, agent, kind, name)),
    rowButton("Delete", name, thenReload(deletePart, agent, kind, name)),
  ],
});

/** Without the name of an `existing` one, creates one. */
async function editPart(agent, kind, existing) {
  const { section, noun, example, fields, wide, verb = "Create", shapesResults, beforeSave } = kind;
  const open = kind.hasRoute ? openByRoute : openInAgent;
  const { value, taken, definition, write } = await open(agent, section, existing);
  const draft = new Draft(value);
  const nameBox = newName(taken, example);
  const name = () => existing ?? nameBox.chosen;
  const aside = existing && shapesResults && keepResultsOption();
  const submit = async () => {
    if (existing) await beforeSave?.(existing, draft);
    await write(name(), draft.value, aside?.checked);
    toast(existing ? "Saved." : `Created ${name()}.`);
  };
  const words = existing ? { title: `Edit ${existing}`, verb: "Save" } : { title: `${verb} ${noun}`, verb };
  const isChanged = () => draft.isChanged || nameBox.chosen !== undefined;
  return formDialog(
    { ...words, wide, aside, submit, isChanged, errorRoot: () => [section, name()] },
    !existing && labelled("Name", nameBox),
    fields(draft, { name: existing, definition }),
  );
}

async function openByRoute(agent, section, existing) {
  if (existing) {
    const loaded = await load(agent.url(section, existing));
    return { value: loaded.body, write: (_, value, keepResults) => save(loaded, value, keepResults) };
  }
  const taken = (await list(agent.url(section))).map(({ name }) => name);
  return { taken, write: (name, value) => create(agent.url(section, name), value) };
}

async function openInAgent(agent, section, existing) {
  const loaded = await load(agent.url());
  const all = loaded.body[section] ?? {};
  if (existing && !Object.hasOwn(all, existing)) throw new Error(`Someone has just deleted \`${existing}\`.`);
  const write = (name, value, keepResults) =>
    save(loaded, withPart(loaded.body, section, name, value), keepResults);
  return { value: existing && all[existing], taken: Object.keys(all), definition: loaded.body, write };
}

function deletePart(agent, { section, noun, hasRoute, whenDeleted }, name) {
  const submit = () => (hasRoute ? remove(agent.url(section, name)) : removeFromAgent(agent, section, name));
  return confirmDelete(noun, name, submit, whenDeleted);
}

/** Whatever is wrong with the agent without the part is a use of it. */
async function removeFromAgent(agent, section, name) {
  const loaded = await load(agent.url());
  try {
    await save(loaded, withPart(loaded.body, section, name, undefined));
  } catch (error) {
    if (!error.errors?.length) throw error;
    const uses = someOf([...new Set(error.errors.map(partAt))]);
    throw new Problem({
      detail: `\`${name}\` is in use, so it was not deleted. First take it out of ${uses}.`,
    });
  }
}

const NOUNS = { tools: "tool", jwts: "JWT", upstreams: "upstream", webhooks: "webhook", sign_in: "issuer" };

const partAt = ({ path: [section, name], place }) =>
  Object.hasOwn(NOUNS, section) ? `the ${NOUNS[section]} \`${name}\`` : `\`${place}\``;
