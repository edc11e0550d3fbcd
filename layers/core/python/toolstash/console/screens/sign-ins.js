import { get } from "../core/api.js";
import { h, live } from "../core/dom.js";
import { isObject } from "../core/json.js";
import { choice, code } from "../forms/controls.js";
import { field, sideBySide, toggle } from "../forms/form.js";
import { partButtons } from "../forms/parts.js";
import { strings, toolGlobs } from "../forms/rows.js";
import { scopePart } from "../forms/scope.js";
import { card, emptyCard, facts, padded, pageHeader } from "../ui/layout.js";

const ACCOUNTS = [
  [false, "The same for all"],
  [true, "From a claim"],
];

export default async function signIns({ agent, thenReload }) {
  const all = Object.entries((await get(agent.url())).sign_in ?? {});
  const buttons = partButtons(agent, thenReload, {
    section: "sign_in",
    noun: "issuer",
    verb: "Add",
    example: "staff",
    wide: true,
    fields: (draft) => fields(agent, draft),
    whenDeleted: "Its tokens are refused from then on.",
  });
  const issuerCard = ([name, signIn]) => {
    const actions = h("div.inline", buttons.editAndDelete(name));
    return card({ title: name, about: signIn.issuer, actions }, padded(grant(agent, name, signIn)));
  };
  const about = "OpenID Connect issuers whose tokens can call this agent's tools, in place of a key.";
  const advice = "Add one, and people can connect an MCP client with the account that they already have.";
  return [
    pageHeader({ title: "Sign-in", about }, buttons.create()),
    all.length ? all.map(issuerCard) : emptyCard("sign-in", "No issuers yet", advice),
  ];
}

function grant(agent, name, { audience, clients, scopes, environment, account, person, tools }) {
  const listed = (values) => values?.length > 0 && h("code", values.join(", "));
  return facts([
    ["Audience", audience && h("code", audience)],
    ["Clients", listed(clients)],
    ["Scopes", listed(scopes)],
    ["Environment", environment ?? agent.environments[0]],
    ["Account", isObject(account) ? ["The claim ", h("code", account.claim)] : (account ?? "default")],
    ["Person", [h("code", `${name}:`), " and the claim ", h("code", person?.claim ?? "sub")]],
    ["Tools", tools ? listed(tools) || "None" : "All"],
  ]);
}

const fields = (agent, draft) => [
  field(draft, "issuer", "Issuer", code({ required: true, placeholder: "https://login.example.com" }), {
    hint: "Exactly as in a token's iss.",
  }),
  field(draft, "audience", "Audience", code({ placeholder: "toolstash" }), {
    hint: "It must be in a token's aud. Give this, clients, or both.",
  }),
  sideBySide(
    field(draft, "clients", "Clients", strings("client", "Client ID"), { fallback: [] }),
    field(draft, "scopes", "Required scopes", strings("scope"), { fallback: [] }),
  ),
  field(draft, "request_scopes", "Scopes that clients ask for", strings("scope to ask for"), {
    fallback: [],
    hint: "Only where they differ from what tokens hold, as with Entra.",
  }),
  sideBySide(
    field(draft, "environment", "Environment", choice([[undefined, "The first"], ...agent.environments])),
    field(draft, "person.claim", "Claim for the person", code({ placeholder: "sub" }), {
      after: tidy(draft),
    }),
  ),
  field(draft, "account", "Account", account),
  field(draft, "tools", "Tools", toolGlobs),
  toggle(draft, "same_people", "The same people", {
    hint: "Needed to give this name another issuer or claim: every ID still means the same person.",
  }),
];

/** `person` without its claim is no setting. */
const tidy = (draft) => () => draft.get("person.claim") || draft.set("person", undefined);

function account(value, change) {
  let isClaim = isObject(value);
  let [fixed, claim] = isClaim ? [undefined, value.claim] : [value, undefined];
  const setClaim = (typed) => change({ claim: (claim = typed) });
  const setFixed = (typed) => change((fixed = typed));
  const box = live("div", () =>
    isClaim
      ? code({ label: "Claim for the account", required: true, placeholder: "org_id" })(claim, setClaim)
      : scopePart({ label: "Fixed account", placeholder: "default" })(fixed, setFixed),
  );
  const source = choice(ACCOUNTS, { label: "Where the account comes from" })(isClaim, (chosen) => {
    isClaim = chosen;
    change(isClaim ? { claim } : fixed);
    box.redraw();
  });
  return sideBySide(source, box);
}
