import { get, request } from "../core/api.js";
import { h } from "../core/dom.js";
import { scopeText } from "../core/format.js";
import { code } from "../forms/controls.js";
import { Draft } from "../forms/draft.js";
import { field, plainForm, submitButton } from "../forms/form.js";
import { scopeAt, scopeHeaders, scopePicker } from "../forms/scope.js";
import { copyable, rowButton } from "../ui/buttons.js";
import { confirmDialog, formDialog } from "../ui/dialog.js";
import { badge, card, emptyCard, none, padded, pageHeader, when } from "../ui/layout.js";
import { table } from "../ui/table.js";
import { toast } from "../ui/toast.js";

const STATES = {
  connected: ["Connected", "good"],
  expired: ["Expired", "warn"],
  not_connected: ["Not connected"],
};

export default async function connections({ agent, thenReload }) {
  const about = "The accounts that people have connected by OAuth. Their tokens can't be read back.";
  const header = pageHeader({ title: "Connections", about });
  if (!Object.values((await get(agent.url())).upstreams ?? {}).some((upstream) => upstream.oauth)) {
    const upstreams = h("a", { href: agent.link("upstreams") }, "upstream");
    const advice = ["Let people connect their own accounts to an ", upstreams, ", and they show here."];
    return [header, emptyCard("connections", "No upstream uses OAuth", advice)];
  }
  const picker = scopePicker(agent);
  const scope = picker.value();
  const ask = async (method, path, body) => {
    const options = { body, headers: scopeHeaders(scope) };
    return (await request(method, `${agent.endpoint}/connections${path}`, options)).body;
  };
  const { items } = await ask("GET", "");
  const chooser = plainForm(
    { submit: thenReload(() => true) },
    h("div.stack", picker.element, h("div.inline", submitButton("Show"))),
  );
  return [
    header,
    card({ title: "Whose connections" }, padded(chooser)),
    card({ title: scopeText(scope) }, table(columns(ask, scope, thenReload), items)),
    card(
      { title: "Redirect URI", about: "Give this to a provider when you register an app there." },
      padded(copyable(`${location.origin}/v1/oauth/callback`, "the redirect URI")),
    ),
  ];
}

function columns(ask, scope, thenReload) {
  const actions = (connection) => {
    const { upstream, state } = connection;
    const isNew = state === "not_connected";
    return [
      rowButton(isNew ? "Connect" : "Reconnect", upstream, thenReload(connect, ask, scope, connection)),
      !isNew && rowButton("Disconnect", upstream, thenReload(disconnect, ask, scope, connection)),
    ];
  };
  return [
    ["Upstream", ({ upstream }) => h("code.name", upstream)],
    ["State", ({ state }) => badge(...STATES[state]), "short"],
    ["One per", ({ per }) => per, "short"],
    ["Scopes", ({ scopes }) => (scopes.length ? h("code", scopes.join(" ")) : none()), "wide"],
    ["Since", ({ connected_at }) => (connected_at ? when(connected_at) : none()), "short"],
    ["Actions", actions, "actions"],
  ];
}

const owner = (scope, per) => scopeText(scopeAt(scope, per));

async function connect(ask, scope, { upstream, per }) {
  const { url } = await ask("POST", `/${upstream}`);
  const draft = new Draft({});
  const submit = async () => {
    await ask("POST", `/${upstream}/confirm`, draft.value);
    toast(`Connected ${upstream}.`);
  };
  const about = `Calls in ${owner(scope, per)} will act as whoever agrees at the provider.`;
  const link = h("a", { href: url, target: "_blank", rel: "noreferrer" }, "Open the provider's page");
  return formDialog(
    { title: `Connect ${upstream}`, about, verb: "Connect", submit },
    h("p", link, ", and agree there. You are then shown a code."),
    field(draft, "code", "Code", code({ required: true, placeholder: "XXXX-XXXX" })),
  );
}

function disconnect(ask, scope, { upstream, per }) {
  const submit = async () => {
    const { revoked } = await ask("DELETE", `/${upstream}`);
    toast(`Disconnected ${upstream}. ${revoked ? "Its tokens are revoked." : "Its provider wasn't told."}`);
  };
  return confirmDialog(
    { title: `Disconnect ${upstream}?`, verb: "Disconnect", submit },
    h("p", `Calls in ${owner(scope, per)} that need it will fail until it is connected again.`),
  );
}
