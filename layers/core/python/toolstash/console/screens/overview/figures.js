// The overview's periods, and the gateway's figures in the shape that its charts take.

import { get } from "../../core/api.js";

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const FEWEST_MINUTES = 10;
// By the minute, the gateway counts no more than a few thousand calls.
const MOST_RECENT_CALLS = 1000;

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

/** Steps of several hours start from local midnight. */
const originOf = ({ step }) => (step > HOUR ? new Date().setHours(0, 0, 0, 0) : 0);

export const loadStatistics = (agent, range) =>
  get(agent.url("stats"), {
    hours: range.span / HOUR,
    step: range.step / 1000,
    origin: originOf(range) && new Date(originOf(range)).toISOString(),
  });

/** A new agent's calls would make a single hourly bar. */
export const isAllRecent = ({ items, total }) =>
  items.length > 0 &&
  items.every(({ hour }) => new Date(hour) > Date.now() - HOUR) &&
  total.calls <= MOST_RECENT_CALLS;

export const missesOf = ({ misses }) => Object.values(misses).reduce((total, count) => total + count, 0);

/** `[name, count]`, the largest first. */
export const ranking = (counts) => Object.entries(counts).sort((one, other) => other[1] - one[1]);

export function byTool({ tools }) {
  const all = Object.entries(tools).map(([name, figures]) => ({ ...figures, name }));
  return all.sort((one, other) => other.saved_ms - one.saved_ms || other.calls - one.calls);
}

const QUIET = { calls: 0, hits: 0, misses: {}, hit_rate: null, saved_ms: 0, saved_cost: 0 };

/** A point for every step of the range, quiet ones too. */
export function overTime({ periods }, range) {
  const [origin, { step }] = [originOf(range), range];
  const stepAt = (time) => Math.floor((new Date(time) - origin) / step);
  const counted = new Map(periods.map((period) => [stepAt(period.start), period]));
  // This computer's clock need not be the gateway's.
  const steps = [stepAt(startOf(range)), stepAt(Date.now()), ...counted.keys()];
  const [first, last] = [Math.min(...steps), Math.max(...steps)];
  const points = Array.from({ length: last - first + 1 }, (_, index) => {
    const [start, figures] = [origin + (first + index) * step, counted.get(first + index) ?? QUIET];
    const misses = missesOf(figures);
    return { ...figures, start, end: start + step, misses, bypasses: figures.calls - figures.hits - misses };
  });
  const oldest = points.findIndex(({ calls }) => calls > 0);
  return step < HOUR ? points.slice(Math.min(oldest, points.length - FEWEST_MINUTES)) : points;
}
