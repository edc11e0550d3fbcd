// The dialog for one named member of an agent that has no route of its own, such as an upstream.

import { toast } from "../ui/buttons.js";
import { formDialog } from "../ui/dialog.js";
import { newName } from "./controls.js";
import { Draft } from "./draft.js";
import { labelled } from "./form.js";
import { keepResultsOption, load, save, withPart } from "./saving.js";

/** Without `existing`, creates one. `kind.fields(draft, definition)` draws all but the name. */
export async function editMember(agent, kind, existing) {
  const { section, noun, example, fields, wide, verb = "Create", shapesResults, beforeSave } = kind;
  const loaded = await load(agent.url());
  const all = loaded.body[section] ?? {};
  if (existing && !Object.hasOwn(all, existing)) throw new Error(`Someone has just deleted \`${existing}\`.`);
  const draft = new Draft(existing ? all[existing] : {});
  const nameBox = newName(Object.keys(all), example);
  const name = () => existing ?? nameBox.chosen;
  const aside = existing && shapesResults ? keepResultsOption() : undefined;
  const submit = async () => {
    if (existing) await beforeSave?.(existing, draft);
    await save(loaded, withPart(loaded.body, section, name(), draft.value), aside?.checked);
    toast(existing ? "Saved." : `Created ${name()}.`);
  };
  const words = existing ? { title: `Edit ${existing}`, verb: "Save" } : { title: `${verb} ${noun}`, verb };
  return formDialog(
    { ...words, wide, aside, submit, errorRoot: () => [section, name()] },
    !existing && labelled("Name", nameBox),
    fields(draft, loaded.body),
  );
}
