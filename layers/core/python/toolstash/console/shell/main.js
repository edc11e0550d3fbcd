// Shows the screen that the address names.

import { adminUrl, list, session } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { currentRoute, hasUnsavedEdits, link, watchEdits } from "../core/routes.js";
import { closeDialogs, confirmDialog } from "../ui/dialog.js";
import { emptyState, loader } from "../ui/layout.js";
import { frame } from "./frame.js";
import { screenAt } from "./screens.js";

const app = document.getElementById("app");
let agents;
let shownAddress;
let lastVisit;

async function show() {
  const visit = (lastVisit = Symbol());
  takeKeyFromAddress();
  closeDialogs();
  watchEdits(() => false);
  if (!session.key()) return showSignIn();
  try {
    if (!agents?.some(({ name }) => name === currentRoute().agent)) agents = await list(adminUrl("agents"));
  } catch (error) {
    if (session.key())
      fill(app, h("main.alone", emptyState("alert", "The console could not start", error.message)));
    return;
  }
  if (visit === lastVisit) await showScreen();
}

async function showScreen() {
  if (!currentRoute().agent && agents.length) history.replaceState(null, "", link(agents[0].name));
  shownAddress = location.hash;
  const route = currentRoute();
  const screen = screenAt(route);
  const reload = async () => {
    agents = await list(adminUrl("agents"));
    await content.reload();
    if (document.activeElement === document.body) focusHeading();
  };
  // Makes a button's action of work that says whether it changed anything.
  const thenReload =
    (work, ...inputs) =>
    async () =>
      (await work(...inputs)) && reload();
  const content = loader(() => drawScreen(screen, { ...route, reload, thenReload }));
  document.title = [route.id, screen?.title, route.agent, "toolstash"].filter(Boolean).join(" · ");
  fill(app, frame(agents, route.agent, screen?.section, content));
  scrollTo(0, 0);
  await content.loaded;
  if (document.activeElement === document.body) focusHeading();
}

async function drawScreen(screen, context) {
  if (!agents.length) return (await import("./new-agent.js")).welcome();
  const agent = agents.find(({ name }) => name === context.agent);
  if (!agent || !screen) {
    const home = h("a.button", { href: "#/" }, "Go to the overview");
    return emptyState(
      "alert",
      agent ? "No such page" : "No such agent",
      "The link may be out of date.",
      home,
    );
  }
  const url = (...steps) => adminUrl("agents", agent.name, ...steps);
  const { default: draw } = await screen.load();
  return draw({ ...context, agent: { ...agent, url, link: (...place) => link(agent.name, ...place) } });
}

async function showSignIn(reason) {
  agents = null;
  lastVisit = null;
  closeDialogs();
  watchEdits(() => false);
  const { signIn } = await import("./sign-in.js");
  document.title = "Sign in · toolstash";
  fill(app, signIn(reason, show)).querySelector("input").focus();
}

function takeKeyFromAddress() {
  if (!location.hash.startsWith("#key=")) return;
  session.begin(new URLSearchParams(location.hash.slice(1)).get("key"));
  agents = null;
  history.replaceState(null, "", "#/");
}

const focusHeading = () => app.querySelector("h1")?.focus({ preventScroll: true });

async function onAddressChange() {
  if (hasUnsavedEdits()) {
    const wanted = location.hash;
    history.replaceState(null, "", shownAddress);
    const question = { title: "Leave without saving?", verb: "Discard changes", cancel: "Keep editing" };
    if (!(await confirmDialog(question, h("p", "Your changes on this page will be lost.")))) return;
    history.replaceState(null, "", wanted);
  }
  await show();
}

// Without rawJSON, saving a definition would round its big integers.
if (JSON.rawJSON) {
  addEventListener("hashchange", onAddressChange);
  addEventListener("beforeunload", (event) => hasUnsavedEdits() && event.preventDefault());
  session.addEventListener("end", ({ detail }) => showSignIn(detail));
  show();
} else {
  fill(app, h("main.alone", emptyState("alert", "This browser is too old", "Update it to use the console.")));
}
