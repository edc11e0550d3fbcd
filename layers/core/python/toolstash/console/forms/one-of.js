import { segments } from "./controls.js";

/**
 * A choice among members that exclude each other, or "none". Coming back to one brings back what it held.
 * An option is `[member, label, blank]`.
 */
export function oneOf(draft, prefix, options, current, after) {
  const setAside = Object.fromEntries(options.map(([member, , blank = {}]) => [member, blank]));
  return segments(options)(current, (chosen) => {
    setAside[current] = draft.get(prefix + current) ?? setAside[current];
    // The new one comes first, so that a tool is never of no kind.
    if (chosen !== "none") draft.set(prefix + chosen, setAside[chosen]);
    draft.set(prefix + current, undefined);
    after((current = chosen));
  });
}
