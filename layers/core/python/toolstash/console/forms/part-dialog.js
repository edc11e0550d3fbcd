// The dialogs that create and edit one named part of an agent: a cache or a JWT.

import { toast } from "../ui/buttons.js";
import { formDialog } from "../ui/dialog.js";
import { newName } from "./controls.js";
import { Draft } from "./draft.js";
import { labelled } from "./form.js";
import { create, keepResultsOption, load, save } from "./saving.js";

export function createPart(agent, { part, noun, example, fields, wide }, existing) {
  const draft = new Draft();
  const taken = existing.map(({ name }) => name);
  const nameBox = newName(taken, example);
  const submit = async () => {
    await create(agent.url(part, nameBox.chosen), draft.value);
    toast(`Created ${nameBox.chosen}.`);
  };
  const options = {
    title: `Create ${noun}`,
    verb: "Create",
    wide,
    submit,
    errorRoot: () => [part, nameBox.chosen],
  };
  return formDialog(options, labelled("Name", nameBox), fields(draft));
}

export async function editPart(agent, { part, fields, wide }, name) {
  const loaded = await load(agent.url(part, name));
  const draft = new Draft(loaded.body);
  const aside = keepResultsOption();
  const submit = async () => {
    await save(loaded, draft.value, aside.checked);
    toast("Saved.");
  };
  return formDialog(
    { title: `Edit ${name}`, verb: "Save", wide, aside, submit, errorRoot: () => [part, name] },
    fields(draft),
  );
}
