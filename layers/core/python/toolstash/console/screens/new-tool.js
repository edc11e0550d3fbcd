import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { go, watchEdits } from "../core/routes.js";
import { name } from "../forms/controls.js";
import { Draft } from "../forms/draft.js";
import { form, labelled, submitButton } from "../forms/form.js";
import { create } from "../forms/saving.js";
import { toast } from "../ui/buttons.js";
import { pageHeader } from "../ui/layout.js";
import { toolSections } from "./tool/sections.js";

export default async function newTool({ agent, query }) {
  const definition = await get(agent.url());
  const draft = new Draft(definition.tools?.[query.copy] ?? { http: {} });
  const nameBox = name({ taken: Object.keys(definition.tools ?? {}), placeholder: "get_order" })(
    undefined,
    () => {},
  );
  const submit = async () => {
    await create(agent.url("tools", nameBox.value), draft.value);
    toast(`Created ${nameBox.value}.`);
    go(agent.link("tools", nameBox.value));
  };
  watchEdits(() => draft.isChanged);
  const nameField = labelled("Name", nameBox, { hint: "The model calls the tool by this name." });
  const cancel = h("a.button", { href: agent.link("tools") }, "Cancel");
  return h(
    "div.stack.reading-width",
    pageHeader({ title: "New tool", parent: ["Tools", agent.link("tools")] }),
    form(
      { submit, errorRoot: () => ["tools", nameBox.value] },
      toolSections({ agent, definition, draft, nameField, opened: new Set(["Basics", "Implementation"]) }),
      h("div.save-bar", h("div.inline", cancel, submitButton("Create tool"))),
    ),
  );
}
