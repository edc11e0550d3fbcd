// What surrounds every screen: the agent switcher, the menu, the theme and signing out.

import { session } from "../core/api.js";
import { h } from "../core/dom.js";
import { link } from "../core/routes.js";
import { mayLeave } from "../forms/leaving.js";
import { button, iconButton } from "../ui/buttons.js";
import { icon } from "../ui/icons.js";
import { MENU, titleOf } from "./screens.js";

// The page's own link has the version, under which the browser keeps the file.
const LOGO = document.querySelector("link[rel=icon]").href;

export const brand = () => h("div.brand", h("img", { src: LOGO, alt: "" }), "toolstash");

export function frame(agents, agentName, section, content) {
  const main = h("main", { tabindex: -1 }, content);
  const current = agents.find(({ name }) => name === agentName) ?? agents[0];
  const opener = iconButton("menu", "Menu", () => {
    opener.ariaExpanded = String(sidebar.classList.toggle("open"));
  });
  opener.ariaExpanded = "false";
  const sidebar = h(
    "aside.sidebar",
    h("div.sidebar-top", brand(), opener),
    h(
      "div.sidebar-body",
      current && [switcher(agents, current, section), menu(current, section)],
      h(
        "div.sidebar-foot",
        button([icon("theme"), "Switch theme"], switchTheme, { look: "quiet" }),
        button([icon("leave"), "Sign out"], async () => (await mayLeave()) && session.end(), {
          look: "quiet",
        }),
      ),
    ),
  );
  return h(
    "div.frame",
    button("Skip to content", () => main.focus(), { look: "skip" }),
    sidebar,
    main,
  );
}

function switcher(agents, current, section) {
  const onchange = () => {
    location.hash = link(select.value, section);
    // Unsaved edits may yet keep us here.
    select.value = current.name;
  };
  const options = agents.map(({ name }) => h("option", name));
  const select = h("select", { id: "agent", value: current.name, onchange }, options);
  const create = iconButton("plus", "New agent", async () => (await import("./new-agent.js")).newAgent());
  return h("div.switcher", h("label.menu-heading", { for: "agent" }, "Agent"), select, create);
}

function menu(agent, current) {
  const item = (section) =>
    h("a", { href: link(agent.name, section), "aria-current": section === current && "page" }, [
      icon(section),
      titleOf(section),
    ]);
  const groups = MENU.map(([heading, sections]) => [h("p.menu-heading", heading), sections.map(item)]);
  return h("nav", { "aria-label": "Main" }, groups);
}

/** Switching back to the system's theme follows the system again. */
function switchTheme() {
  const { dataset } = document.documentElement;
  const opposite = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  dataset.theme = dataset.theme === opposite ? "system" : opposite;
  localStorage.setItem("toolstash.theme", dataset.theme);
}
