// Saves a definition without losing anyone's edit.

import { Problem, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { clone, withMember } from "../core/json.js";
import { changeList } from "../ui/changes.js";
import { formDialog } from "../ui/dialog.js";
import { badge } from "../ui/layout.js";
import { Abandoned, checkbox } from "./form.js";
import { differences, merge } from "./merging.js";

/** Gives `{ url, body, etag }`, which is what `save` wants back. */
export const load = async (url) => ({ url, ...(await request("GET", url)) });

// By URL, the last definition that was sent, and that may have been saved though no reply said so.
const unconfirmed = new Map();

export async function create(url, body) {
  const saved = await put(url, body, { "If-None-Match": "*" });
  if (saved) return saved;
  const latest = await load(url);
  if (isOwn(latest, body)) return save(latest, body);
  throw new Problem({ detail: "That name has just been taken by someone else. Choose another." });
}

export async function save(loaded, body, keepResults) {
  const { url, etag } = loaded;
  const saved = await put(url, body, { "If-Match": etag }, keepResults);
  if (saved) return saved;
  const latest = await loadIfAny(url);
  if (!latest) {
    if (!(await agreeToRecreate())) throw new Abandoned();
    return create(url, body);
  }
  if (isOwn(latest, body)) return save(latest, body, keepResults);
  const { value, changes } = merge(loaded.body, body, latest.body);
  if (!(await agreeToMerge(changes))) throw new Abandoned();
  return save(latest, value, keepResults);
}

/** Gives nothing if what is stored doesn't meet the `condition`. */
async function put(url, body, condition, keepResults) {
  try {
    const saved = await request("PUT", url, {
      body,
      query: { keep_results: keepResults },
      headers: condition,
    });
    unconfirmed.delete(url);
    return { url, ...saved };
  } catch (error) {
    if (error.status === 412) return undefined;
    if (!error.status || error.status >= 500) unconfirmed.set(url, clone(body));
    throw error;
  }
}

async function loadIfAny(url) {
  try {
    return await load(url);
  } catch (error) {
    if (error.status === 404) return undefined;
    throw error;
  }
}

/** Whether what is stored is what this tab sent, now or in a save whose reply was lost. */
function isOwn(latest, body) {
  // The gateway gives a cache its ID.
  const isAddedId = ({ path, mine }) => path.at(-1) === "id" && mine === undefined;
  const sent = [body, unconfirmed.get(latest.url)].filter(Boolean);
  return sent.some((each) => differences(each, latest.body).every(isAddedId));
}

/** The agent's definition with one part set, or removed if `value` is undefined. */
export const withPart = (definition, section, name, value) =>
  withMember(definition, section, withMember(definition[section], name, value));

export function keepResultsOption() {
  const element = checkbox("Keep stored results", false, (checked) => (element.checked = checked));
  element.title =
    "An edit to what a tool does drops its stored results. With this they last until they expire.";
  return element;
}

const agreeToRecreate = () =>
  formDialog(
    { title: "Someone else deleted this", verb: "Create it again", cancel: "Keep editing" },
    h("p", "Nothing was saved, and your input is still in the form. It can be created again from that."),
  );

function agreeToMerge(changes) {
  const shown = ({ path, theirs, mine, isLost }) => ({
    place: path.join("."),
    mark: isLost && badge("Yours will replace this", "warn"),
    sides: [["Theirs", theirs], isLost && ["Yours", mine]],
  });
  return formDialog(
    {
      title: "Someone else changed this",
      verb: "Save my changes on top",
      cancel: "Keep editing",
      wide: true,
    },
    h("p", "Nothing was saved, and your input is still in the form. Since you opened it, these changed:"),
    changeList(changes.map(shown), "Removed"),
    h("p.muted", "Saving on top keeps their changes, except where you changed the same field."),
  );
}
