// An upstream's `oauth`, in its form.

import { choice, code, verbatim } from "../../forms/controls.js";
import { field, folded, optional, sideBySide } from "../../forms/form.js";
import { strings } from "../../forms/rows.js";
import { LEVELS } from "../../forms/scope.js";

const CLIENT_AUTH = [
  [undefined, "As the provider prefers"],
  ["basic", "In a header"],
  ["post", "In the form"],
];
const CALLBACKS = [
  [undefined, "Its own, unless it is the agent's first provider or has an issuer"],
  [false, "/v1/oauth/callback"],
  [true, "/v1/oauth/providers/HOST/callback"],
];
const SELDOM_SET = ["revoke_url", "issuer", "client_auth", "own_callback", "start_url", "return_url"].map(
  (name) => `oauth.${name}`,
);

export function oauthFields(draft) {
  const fields = () => [
    sideBySide(
      field(draft, "oauth.authorize_url", "Authorization endpoint", code()),
      field(draft, "oauth.token_url", "Token endpoint", code()),
    ),
    sideBySide(
      field(draft, "oauth.client_id", "Client ID", code()),
      field(draft, "oauth.client_secret", "Client secret", verbatim({ placeholder: "${secret:name}" })),
    ),
    field(draft, "oauth.scopes", "Scopes", strings("scope"), { fallback: [] }),
    field(draft, "oauth.per", "One connection per", choice(LEVELS), {
      fallback: "person",
      hint: "Changing it disconnects everyone.",
    }),
    folded(
      draft,
      "More about the provider",
      SELDOM_SET,
      sideBySide(
        field(draft, "oauth.revoke_url", "Revocation endpoint", code()),
        field(draft, "oauth.issuer", "Issuer", code()),
      ),
      field(draft, "oauth.client_auth", "Send the secret", choice(CLIENT_AUTH)),
      field(draft, "oauth.own_callback", "Redirect URI", choice(CALLBACKS)),
      field(draft, "oauth.start_url", "Your app's start page", code(), {
        hint: "A failed call gives this as its link, so that nobody else can finish it. Set both pages.",
      }),
      field(draft, "oauth.return_url", "Your app's return page", code(), {
        hint: "It gets the code in place of the person, and your backend confirms it.",
      }),
    ),
  ];
  return optional(draft, "oauth", "People connect their own accounts", fields, {
    hint: "By OAuth. For an MCP server, leave its fields empty.",
  });
}
