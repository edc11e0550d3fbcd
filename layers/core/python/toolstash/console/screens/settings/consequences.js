// What a change to an agent's settings does beyond what its values show.

import { notice } from "../../ui/layout.js";

export const DEFAULT_ENVIRONMENTS = { production: {} };

export const environmentsOf = (definition) => Object.keys(definition.environments ?? DEFAULT_ENVIRONMENTS);

/** A sentence if another environment becomes the first, and so the default. */
export function newDefaultEnvironment(before, after) {
  const [[old], [next]] = [before, after].map(environmentsOf);
  if (old === next) return undefined;
  const following = Object.entries(after.sign_in ?? {}).filter(([, signIn]) => !signIn.environment);
  return [
    `The default environment changes from ${old} to ${next}.`,
    "Admin requests and webhook URLs that name no environment then go there.",
    ...following.map(([name]) => `So do the people who sign in through ${name}.`),
  ].join(" ");
}

/** A sentence if accounts become separate, or stop being so. */
export function newReach(before, after) {
  if ((before.accounts ?? "shared") === (after.accounts ?? "shared")) return undefined;
  const dropped = "This drops all of the agent's stored results.";
  if (after.accounts !== "separate") return dropped;
  const risk = "If two accounts do see the same data, one may then get stale answers.";
  return `${dropped} ${risk} Every webhook URL and reported change must then name its account.`;
}

export const consequences = (before, after) =>
  [newDefaultEnvironment(before, after), newReach(before, after)].map((text) => text && notice("warn", text));
