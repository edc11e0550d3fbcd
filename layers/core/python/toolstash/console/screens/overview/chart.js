// A chart over time, as stacked bars or a line. The pointer and the arrow keys both show its values.

import { fill, h, svg } from "../../core/dom.js";
import { clock, day } from "../../core/format.js";

const MARGIN = { top: 8, right: 4, bottom: 24, left: 50 };
const LABEL_WIDTH = 58;
const WIDEST_BAR = 28;
const DAY_MS = 86_400_000;
const TIME_LABEL_MINUTES = [
  1,
  2,
  5,
  10,
  15,
  30,
  ...[1, 2, 3, 6, 12, 24, 48, 168, 336].map((hours) => hours * 60),
];

/**
 * `points` have `start` and `end`; `series` are `{ key, label, tone }`. `scale` has `format`, and may have
 * `tick` for the axis, `unit(peak)` that ticks are multiples of, and `least` for the lowest top.
 */
export function chart({ title, points, series, scale, line, tall }) {
  const canvas = svg("svg", { "aria-hidden": "true" });
  const tooltip = h("div.tooltip", { hidden: true, role: "status" });
  const cursor = svg("rect.cursor");
  const label = `${title} over time. The arrow keys step through it.`;
  const element = h("div.chart", { tabindex: 0, role: "group", "aria-label": label }, canvas, tooltip);
  element.classList.toggle("tall", Boolean(tall));
  const peak = Math.max(...points.map((point) => series.reduce((total, { key }) => total + point[key], 0)));
  const ticks = ticksUpTo(Math.max(peak, scale.least), scale.unit?.(peak) ?? 1, tall ? 4 : 2);
  let plot;
  new ResizeObserver(() => {
    plot = plotArea(element, points.length, ticks.at(-1));
    if (plot.slot <= 0) return;
    const marks = line ? lineMarks(plot, points, series[0]) : barMarks(plot, points, series);
    fill(canvas, cursor, valueAxis(plot, ticks, scale.tick ?? scale.format), timeAxis(plot, points), marks);
  }).observe(element);
  followPointerAndKeys(
    element,
    points.length,
    (x) => Math.floor((x - MARGIN.left) / plot.slot),
    (index) => {
      tooltip.hidden = index === null;
      if (index === null) return cursor.removeAttribute("width");
      fill(tooltip, tooltipContent(points[index], series, scale.format));
      return pointAt(plot, index, cursor, tooltip);
    },
  );
  return element;
}

export const legend = (series) =>
  h(
    "div.legend",
    series.map(({ label, tone }) => h("span", h(`i.swatch.${tone}`), label)),
  );

function ticksUpTo(peak, unit, steps) {
  const rough = peak / unit / steps;
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 3, 5, 10].map((factor) => factor * magnitude).find((size) => size >= rough) * unit;
  return Array.from({ length: Math.ceil(peak / step - 1e-9) + 1 }, (_, index) => index * step);
}

function plotArea({ clientWidth: width, clientHeight: height }, slots, top) {
  const slot = (width - MARGIN.left - MARGIN.right) / slots;
  const floor = height - MARGIN.bottom;
  const x = (index) => MARGIN.left + (index + 0.5) * slot;
  const y = (value) => floor - (value / top) * (floor - MARGIN.top);
  return { width, height, slot, floor, x, y };
}

function valueAxis({ width, y }, ticks, format) {
  return ticks.map((tick) => [
    svg("line.grid", { x1: MARGIN.left, x2: width - MARGIN.right, y1: y(tick), y2: y(tick) }),
    svg("text", { x: MARGIN.left - 8, y: y(tick) + 4, "text-anchor": "end" }, tick ? format(tick) : "0"),
  ]);
}

function timeAxis({ width, height, slot, x }, points) {
  const step = points[0].end - points[0].start;
  const showsDays = step * points.length > 2 * DAY_MS;
  const strides = TIME_LABEL_MINUTES.map((minutes) => (minutes * 60_000) / step).filter((each) => each >= 1);
  const fits = (stride) => stride * slot >= LABEL_WIDTH && (!showsDays || stride * step >= DAY_MS);
  const stride = strides.find(fits) ?? strides.at(-1);
  const midnight = new Date().setHours(0, 0, 0, 0);
  return points.map(({ start, end }, index) => {
    const isRound = Math.floor((start - midnight) / step) % stride === 0;
    if (!isRound || x(index) > width - 18) return null;
    const text = showsDays ? day((start + end) / 2) : clock(start);
    return svg("text", { x: x(index), y: height - 6, "text-anchor": "middle" }, text);
  });
}

function barMarks({ slot, x, y }, points, series) {
  const width = Math.min(WIDEST_BAR, slot * 0.72);
  return points.map((point, index) => {
    let below = 0;
    return series.map(({ key, tone }) => {
      const [bottom, top] = [y(below), y((below += point[key]))];
      const box = { x: x(index) - width / 2, y: top, width, height: bottom - top };
      return point[key] > 0 && svg(`rect.bar.${tone}`, box);
    });
  });
}

/** The line breaks where there is no value, and a value between two gaps is a dot. */
function lineMarks({ x, y }, points, { key, tone }) {
  const has = (index) => points[index]?.[key] != null;
  const moves = points.map((point, at) =>
    has(at) ? `${has(at - 1) ? "L" : "M"}${x(at)} ${y(point[key])}` : "",
  );
  const isEnd = (index) => has(index) && !has(index + 1);
  const dots = points.map(
    (point, at) => isEnd(at) && svg(`circle.bar.${tone}`, { cx: x(at), cy: y(point[key]), r: 3 }),
  );
  return [svg(`path.line.${tone}`, { d: moves.join("") }), dots];
}

function tooltipContent(point, series, format) {
  const until = point.end - point.start < DAY_MS ? `, ${clock(point.start)} to ${clock(point.end)}` : "";
  return [
    h("p.muted", day((point.start + point.end) / 2) + until),
    series.map(({ key, label, tone }) => h("p", h(`i.swatch.${tone}`), label, h("b", format(point[key])))),
  ];
}

function pointAt({ width, slot, floor, x }, index, cursor, tooltip) {
  const box = { x: x(index) - slot / 2, y: MARGIN.top, width: slot, height: floor - MARGIN.top };
  for (const [name, value] of Object.entries(box)) cursor.setAttribute(name, value);
  const gap = slot / 2 + 8;
  const left = x(index) > width / 2 ? x(index) - gap - tooltip.offsetWidth : x(index) + gap;
  tooltip.style.left = `${Math.max(0, Math.min(left, width - tooltip.offsetWidth))}px`;
}

/** Calls `show` with the index that is pointed at, or null. */
function followPointerAndKeys(element, length, indexAt, show) {
  let current = length - 1;
  const moveTo = (index) => show((current = Math.max(0, Math.min(length - 1, index))));
  element.onpointermove = ({ clientX }) => moveTo(indexAt(clientX - element.getBoundingClientRect().left));
  element.onfocus = () => moveTo(current);
  element.onpointerleave = element.onblur = () => show(null);
  element.onkeydown = ({ key }) => {
    if (key === "ArrowLeft") moveTo(current - 1);
    if (key === "ArrowRight") moveTo(current + 1);
    if (key === "Escape") show(null);
  };
}
