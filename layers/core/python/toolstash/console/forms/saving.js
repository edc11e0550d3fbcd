// Saves a definition without losing anyone's edit.

import { Problem, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { isObject, same } from "../core/json.js";
import { formDialog } from "../ui/dialog.js";
import { badge } from "../ui/layout.js";
import { Abandoned, checkbox } from "./form.js";

/** Gives `{ url, body, etag }`, which is what `save` wants back. */
export const load = async (url) => ({ url, ...(await request("GET", url)) });

export async function create(url, body) {
  try {
    return await request("PUT", url, { body, headers: { "If-None-Match": "*" } });
  } catch (error) {
    if (error.status !== 412) throw error;
    throw new Problem({ detail: "That name has just been taken by someone else. Choose another." });
  }
}

export async function save(loaded, body, keepResults) {
  const { url, etag } = loaded;
  const options = { body, query: { keep_results: keepResults }, headers: { "If-Match": etag } };
  try {
    return { url, ...(await request("PUT", url, options)) };
  } catch (error) {
    if (error.status !== 412) throw error;
    const latest = await load(url);
    if (!(await agreeToMerge(loaded.body, body, latest.body))) throw new Abandoned();
    return save(latest, merged(loaded.body, body, latest.body), keepResults);
  }
}

export function keepResultsOption() {
  const element = checkbox("Keep stored results", false, (checked) => (element.checked = checked));
  element.title =
    "An edit to what a tool does drops its stored results. With this they last until they expire.";
  return element;
}

function agreeToMerge(base, mine, theirs) {
  const myPaths = changedPaths(base, mine);
  const overlaps = (path) =>
    myPaths.some((own) => `${own}.`.startsWith(`${path}.`) || path.startsWith(`${own}.`));
  const item = (path) =>
    h("li", h("code", path), " ", overlaps(path) && badge("You changed this too", "warn"));
  return formDialog(
    { title: "Someone else changed this", verb: "Save my changes on top", cancel: "Keep editing" },
    h("p", "Nothing was saved, and your input is still in the form. Since you opened it, these changed:"),
    h("ul.changes", changedPaths(base, theirs).map(item)),
    h("p.muted", "Saving on top keeps their changes, except where you changed the same field."),
  );
}

const namesIn = (...objects) => [...new Set(objects.flatMap(Object.keys))];
const member = (object, name) => (Object.hasOwn(object, name) ? object[name] : undefined);

function changedPaths(before, after, path = []) {
  if (same(before, after)) return [];
  if (!isObject(before) || !isObject(after)) return [path.join(".")];
  return namesIn(before, after).flatMap((name) =>
    changedPaths(member(before, name), member(after, name), [...path, name]),
  );
}

function merged(base, mine, theirs) {
  if (same(base, mine)) return theirs;
  if (![base ?? {}, mine, theirs].every(isObject)) return mine;
  const sides = [base ?? {}, mine, theirs];
  return Object.fromEntries(
    namesIn(theirs, mine).map((name) => [name, merged(...sides.map((side) => member(side, name)))]),
  );
}
