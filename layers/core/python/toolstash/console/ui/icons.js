import { svg } from "../core/dom.js";

const PATHS = {
  overview: "M2.5 13.5h11M4 11V8M8 11V3M12 11V6",
  tools: "M5.5 4.5L2 8l3.5 3.5M10.5 4.5L14 8l-3.5 3.5",
  caches: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  jwts: "M13.5 8a5.5 5.5 0 1 1-1.7-4M12.5 1.5v3h-3M8 5.5V8l1.8 1.2",
  secrets: "M3.5 7.5h9v6h-9zM5.5 7.5V5a2.5 2.5 0 0 1 5 0v2.5",
  keys: "M7.5 8.5l6-6M11.5 4.5l2 2M8 10.8a2.8 2.8 0 1 1-5.6 0 2.8 2.8 0 0 1 5.6 0",
  history: "M5.5 4h8M5.5 8h8M5.5 12h8M2.5 4h.01M2.5 8h.01M2.5 12h.01",
  approvals: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0M5.5 8.2l1.8 1.8 3.2-3.7",
  settings: "M2 5h6M12 5h2M2 11h2M8 11h6M12 5a2 2 0 1 1-4 0 2 2 0 0 1 4 0M8 11a2 2 0 1 1-4 0 2 2 0 0 1 4 0",
  advice: "M6 14h4M6 11.5c0-1.8-2-2.4-2-5.3a4 4 0 0 1 8 0c0 2.9-2 3.5-2 5.3z",
  upstreams: "M2.5 2.5h11V7h-11zM2.5 9h11v4.5h-11zM5 4.75h.01M5 11.25h.01",
  webhooks: "M9 1.5L3.5 9H8l-1 5.5L12.5 7H8z",
  "sign-in": "M10.5 5a2.5 2.5 0 1 1-5 0 2.5 2.5 0 0 1 5 0M3 13.5c.4-2.4 2.4-3.7 5-3.7s4.6 1.3 5 3.7",
  versions: "M2.5 8a5.5 5.5 0 1 0 1.7-4M3.5 1.5v3h3M8 5.5V8l1.8 1.2",
  connections: "M6 1.5v3M10 1.5v3M4 4.5h8V7a4 4 0 0 1-8 0zM8 11v3.5",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  copy: "M5.5 5.5h8v8h-8zM10.5 5.5v-3h-8v8h3",
  check: "M3 8.5l3.2 3L13 4.5",
  chevron: "M6 3.5L10.5 8 6 12.5",
  refresh: "M13.5 8a5.5 5.5 0 1 1-1.7-4M12.5 1.5v3h-3",
  theme: "M13.5 9.5a5.8 5.8 0 1 1-7-7 5.5 5.5 0 0 0 7 7",
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3-3 3",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  alert: "M14 8A6 6 0 1 1 2 8a6 6 0 0 1 12 0M8 5v3.5M8 11h.01",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
