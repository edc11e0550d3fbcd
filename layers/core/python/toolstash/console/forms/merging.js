// A three-way merge of two people's edits to one definition.

import { isObject, same } from "../core/json.js";
import { KINDS } from "../core/kinds.js";

// Lists whose items stand alone, so that two people can each add one. Any other list is one value.
// In the first, absent means empty.
const OPTIONAL = ["tests", "required", "accepts_caches", "response_headers", "scopes"];
const COLLECTIONS = [...OPTIONAL, "reads", "writes", "tools", "records", "enum", "clients"];
// What lies inside these is the user's own data, whatever its members are called.
const DATA = ["body", "query", "form", "multipart", "arguments", "default", "claims", "options"];
// By their place in a tool, the members of which it can have only one.
const EXCLUSIVE = new Map([
  ["", Object.keys(KINDS)],
  ["http", ["body", "form", "multipart", "text", "binary"]],
  ["reuse", ["ttl", "cache"]],
]);

/** Gives the merged `value`, and `changes`: theirs, as `{ path, theirs, mine, isLost }`. */
export function merge(base, mine, theirs) {
  const changes = [];
  const walk = (path, ...sides) => {
    const [before, own, other] = sides;
    if (same(before, other)) return own;
    if ([before ?? {}, own, other].every(isObject)) {
      const at = (name) => walk([...path, name], ...sides.map((side) => member(side ?? {}, name)));
      const names = new Set([other, own, before ?? {}].flatMap(Object.keys));
      const merged = Object.fromEntries([...names].map((name) => [name, at(name)]));
      for (const name of displaced(path, merged, own)) {
        delete merged[name];
        for (const change of changes) change.isLost ||= same(change.path, [...path, name]);
      }
      return merged;
    }
    const isLost = !same(before, own) && !same(own, other);
    const items = isLost && asCollections(path, sides);
    if (items) return mergeItems(items, (name, ...versions) => walk([...path, name], ...versions));
    changes.push({ path, theirs: other, mine: own, isLost });
    return isLost ? own : other;
  };
  return { value: walk([], base, mine, theirs), changes };
}

/** The places where `theirs` isn't as `mine`. */
export const differences = (mine, theirs) => merge(mine, mine, theirs).changes;

/** Those of their members that can't stand beside one of mine, such as another kind of tool. */
function displaced(path, merged, mine) {
  const rivals = (EXCLUSIVE.get(path.join(".")) ?? []).filter((name) => merged[name] !== undefined);
  const theirs = rivals.filter((name) => member(mine, name) === undefined);
  return theirs.length < rivals.length ? theirs : [];
}

const member = (object, name) => (Object.hasOwn(object, name) ? object[name] : undefined);

/** Each side as a map from its items' names, or undefined if the sides can't be merged item by item. */
function asCollections(path, [base, ...edits]) {
  const name = path.at(-1);
  if (!COLLECTIONS.includes(name) || path.some(isData)) return undefined;
  const lists = [base ?? [], ...edits.map((list) => list ?? (OPTIONAL.includes(name) && []))];
  if (!lists.every(Array.isArray)) return undefined;
  const maps = lists.map((list) => new Map(list.map((item) => [String(item?.name ?? item), item])));
  return maps.every((map, index) => map.size === lists[index].length) ? maps : undefined;
}

// In a whole agent, the second step is the name of a tool, which may well be `query`.
const isData = (step, index, [first]) => DATA.includes(step) && !(first === "tools" && index === 1);

function mergeItems([base, mine, theirs], mergeItem) {
  const names = new Set([...theirs.keys(), ...mine.keys(), ...base.keys()]);
  return [...names]
    .map((name) => mergeItem(name, base.get(name), mine.get(name), theirs.get(name)))
    .filter((item) => item !== undefined);
}
