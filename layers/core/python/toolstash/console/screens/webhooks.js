import { get, list, queryString } from "../core/api.js";
import { h, live } from "../core/dom.js";
import { choice } from "../forms/controls.js";
import { Draft } from "../forms/draft.js";
import { field, sideBySide } from "../forms/form.js";
import { partButtons } from "../forms/parts.js";
import { stringsIfAny } from "../forms/rows.js";
import { scopePart } from "../forms/scope.js";
import { copyable } from "../ui/buttons.js";
import { badge, card, emptyCard, padded, pageHeader } from "../ui/layout.js";
import { table } from "../ui/table.js";

const SIGNATURES = {
  github: "GitHub or Gitea",
  stripe: "Stripe",
  shopify: "Shopify",
  standard: "Standard Webhooks",
};

const records = stringsIfAny("record", "issues:{/repository/full_name}", {
  label: "What has changed",
  absent: "Anything: drop every stored result",
  listed: "These records",
});

export default async function webhooks({ agent, thenReload }) {
  const [definition, secrets] = await Promise.all([get(agent.url()), list(agent.url("secrets"))]);
  const all = Object.entries(definition.webhooks ?? {});
  const buttons = partButtons(agent, thenReload, {
    section: "webhooks",
    noun: "webhook",
    example: "github",
    wide: true,
    fields: (draft, latest) => fields(agent, draft, latest.definition),
    whenDeleted: "Its deliveries are refused from then on, so the service's changes no longer drop results.",
  });
  const webhookCard = ([name, webhook]) => {
    const actions = h("div.inline", buttons.editAndDelete(name));
    const secret = secrets.find((each) => each.name === webhook.secret);
    const about = [
      [`${SIGNATURES[webhook.signature]}, signed with `, h("code", webhook.secret), ". "],
      webhook.records
        ? ["It changes ", h("code", webhook.records.join(", ")), "."]
        : "It drops every stored result.",
    ];
    const isPerAccount = secret.per === "account" || definition.accounts === "separate";
    const urls = isPerAccount ? accountAddresses(agent, name, secret) : addresses(agent, name, secret);
    return card({ title: name, about, actions }, urls);
  };
  const about = "A service reports its own changes here, and the results that they overtake are dropped.";
  const advice = "A webhook needs a secret that holds the service's signing key.";
  return [
    pageHeader({ title: "Webhooks", about }, buttons.create()),
    all.length ? all.map(webhookCard) : emptyCard("webhooks", "No webhooks yet", advice),
  ];
}

/** No URL is shown with a stand-in for the account: copied as it is, it would drop nobody's results. */
function accountAddresses(agent, name, secret) {
  const draft = new Draft();
  const urls = live("div", () => draft.value.account && addresses(agent, name, secret, draft.value.account));
  const box = field(draft, "account", "Account", scopePart({ placeholder: "Such as default" }), {
    hint: "Each account has its own URL. Enter an account to see it.",
    after: urls.redraw,
  });
  return [padded(box), urls];
}

function addresses(agent, name, secret, account) {
  const url = (environment) => {
    const address = `${agent.endpoint}/webhooks/${name}${queryString({ environment, account })}`;
    return copyable(address, `the URL of ${name} in ${environment}`);
  };
  const values = secret.set.filter((scope) => secret.per !== "account" || scope.account === account);
  const status = (environment) =>
    values.some((scope) => scope.environment === environment)
      ? badge("Set", "good")
      : h("a", { href: agent.link("secrets") }, badge("Not set", "warn"));
  const columns = [
    ["Environment", (environment) => environment, "text"],
    ["URL for the service", url],
    ["Secret", status],
  ];
  return table(columns, agent.environments);
}

const fields = (agent, draft, { secrets }) => [
  sideBySide(
    field(draft, "signature", "Signature", choice(Object.entries(SIGNATURES), { required: true })),
    field(draft, "secret", "Signing secret", choice(Object.keys(secrets ?? {}), { required: true }), {
      hint: ["One of your ", h("a", { href: agent.link("secrets") }, "secrets"), "."],
    }),
  ),
  field(draft, "records", "Records", records, {
    hint: "Braces hold a JSON Pointer into the payload. Where one finds nothing, every stored result is dropped.",
  }),
];
