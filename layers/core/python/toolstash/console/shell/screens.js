// Every screen. Each one's module runs when it is first opened.

const SCREENS = {
  overview: { title: "Overview", load: () => import("../screens/overview.js") },
  history: { title: "History", load: () => import("../screens/history.js") },
  "history/ID": { title: "Call", section: "history", load: () => import("../screens/call.js") },
  approvals: { title: "Approvals", load: () => import("../screens/approvals.js") },
  advice: { title: "Advice", load: () => import("../screens/advice.js") },
  tools: { title: "Tools", load: () => import("../screens/tools.js") },
  "tools/ID": { title: "Tool", section: "tools", load: () => import("../screens/tool.js") },
  "new-tool": { title: "New tool", section: "tools", load: () => import("../screens/new-tool.js") },
  import: { title: "Import tools", section: "tools", load: () => import("../screens/import.js") },
  upstreams: { title: "Upstreams", load: () => import("../screens/upstreams.js") },
  caches: { title: "Caches", load: () => import("../screens/caches.js") },
  jwts: { title: "JWTs", load: () => import("../screens/jwts.js") },
  webhooks: { title: "Webhooks", load: () => import("../screens/webhooks.js") },
  secrets: { title: "Secrets", load: () => import("../screens/secrets.js") },
  connections: { title: "Connections", load: () => import("../screens/connections.js") },
  keys: { title: "Keys", load: () => import("../screens/keys.js") },
  "sign-in": { title: "Sign-in", load: () => import("../screens/sign-ins.js") },
  versions: { title: "Versions", load: () => import("../screens/versions.js") },
  settings: { title: "Settings", load: () => import("../screens/settings.js") },
};

export const MENU = [
  ["Monitor", ["overview", "history", "approvals", "advice"]],
  ["Build", ["tools", "upstreams", "caches", "jwts", "webhooks"]],
  ["Manage", ["secrets", "connections", "keys", "sign-in", "versions", "settings"]],
];

export const titleOf = (section) => SCREENS[section].title;

export function screenAt({ screen, id }) {
  const name = id ? `${screen}/ID` : screen;
  return Object.hasOwn(SCREENS, name) ? { section: name, ...SCREENS[name] } : undefined;
}
