// The overview's numbers, from rows shaped like those of /stats.

import { get, list } from "../../core/api.js";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const MOST_RECENT_CALLS = 1000;
const PAGE = 200;
const FEWEST_MINUTES = 10;

export const RANGES = {
  "1h": { label: "Recent", span: HOUR, step: MINUTE },
  "24h": { label: "24 hours", span: 24 * HOUR, step: HOUR },
  "7d": { label: "7 days", span: 7 * 24 * HOUR, step: 6 * HOUR },
  "30d": { label: "30 days", span: 30 * 24 * HOUR, step: 24 * HOUR },
};

/** The longer periods are whole hours, of which the last is under way. */
export function startOf({ span, step }) {
  const unit = Math.min(step, HOUR);
  return new Date((Math.floor(Date.now() / unit) + 1) * unit - span).toISOString();
}

/** /stats counts by the hour, so minutes are counted here, from the history. */
export async function loadRows(agent, { span, step }) {
  if (step >= HOUR) return { rows: await list(agent.url("stats"), { hours: span / HOUR }) };
  const isInRange = (call) => new Date(call.started_at) >= Date.now() - span;
  const calls = [];
  let page = {};
  do {
    page = await get(agent.url("calls"), { cursor: page.cursor, limit: PAGE });
    calls.push(...page.items);
  } while (page.cursor && isInRange(calls.at(-1)) && calls.length < MOST_RECENT_CALLS);
  const rows = calls.filter(isInRange).map(rowOf);
  return { rows, cutAt: page.cursor && isInRange(calls.at(-1)) ? calls.length : null };
}

/** A new agent's calls would make a single hourly bar. */
export const isAllRecent = (rows) =>
  rows.length > 0 &&
  rows.every((row) => new Date(row.hour) > Date.now() - HOUR) &&
  totals(rows).calls <= MOST_RECENT_CALLS;

function rowOf({ cache, ...call }) {
  return {
    ...call,
    hour: call.started_at,
    calls: 1,
    hits: Number(cache.status === "hit"),
    misses: cache.status === "miss" ? { [cache.reason]: 1 } : {},
    invalidated_by: cache.invalidated_by ? { [cache.invalidated_by]: 1 } : {},
  };
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

export function totals(rows) {
  const of = (name) => sum(rows.map((row) => row[name]));
  const [calls, hits] = [of("calls"), of("hits")];
  const misses = sum(rows.flatMap((row) => Object.values(row.misses)));
  return {
    calls,
    hits,
    misses,
    bypasses: calls - hits - misses,
    hitRate: hits + misses ? hits / (hits + misses) : null,
    savedMs: of("saved_ms"),
    savedCost: of("saved_cost"),
    cost: of("cost"),
  };
}

/** `[name, count]` over all rows' `misses` or `invalidated_by`, the largest first. */
export function ranking(rows, counter) {
  const byName = Map.groupBy(
    rows.flatMap((row) => Object.entries(row[counter])),
    ([name]) => name,
  );
  const counts = [...byName].map(([name, entries]) => [name, sum(entries.map(([, count]) => count))]);
  return counts.sort((one, other) => other[1] - one[1]);
}

export function totalsByTool(rows) {
  const tools = [...Map.groupBy(rows, (row) => row.tool)].map(([name, own]) => ({ name, ...totals(own) }));
  return tools.sort((one, other) => other.savedMs - one.savedMs || other.calls - one.calls);
}

/** Totals for every step of the range, quiet ones too. Steps of several hours start from local midnight. */
export function totalsOverTime(rows, { span, step }) {
  const origin = step > HOUR ? new Date().setHours(0, 0, 0, 0) : 0;
  const stepAt = (time) => Math.floor((time - origin) / step);
  const [first, last] = [stepAt(Date.now() - span + Math.min(step, HOUR)), stepAt(Date.now())];
  const byStep = Map.groupBy(rows, (row) => Math.min(last, Math.max(first, stepAt(new Date(row.hour)))));
  const points = Array.from({ length: last - first + 1 }, (_, index) => {
    const start = origin + (first + index) * step;
    return { start, end: start + step, ...totals(byStep.get(first + index) ?? []) };
  });
  // The minutes before the oldest call that was counted need not have been quiet.
  const oldest = points.findIndex(({ calls }) => calls > 0);
  return step < HOUR ? points.slice(Math.min(oldest, points.length - FEWEST_MINUTES)) : points;
}
