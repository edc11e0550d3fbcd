// A form for a call's arguments, made from the tool's schema.

import { h } from "../../core/dom.js";
import { asText, isObject, withMember } from "../../core/json.js";
import { anyText, choice, json, jsonObject, number } from "../../forms/controls.js";
import { labelled } from "../../forms/form.js";
import { orJson } from "../../forms/rows.js";

export function argumentsEditor(schema) {
  const properties = schema?.properties ?? {};
  const fits = (values) =>
    isObject(values) && Object.keys(values).every((name) => Object.hasOwn(properties, name));
  const fields = (values = {}, change) => {
    const field = ([name, property]) => {
      const required = (schema.required ?? []).includes(name) && property.default === undefined;
      const input = controlFor(property, required)(values[name], (value) =>
        change((values = withMember(values, name, value))),
      );
      const label = required ? name : [name, h("span.muted", " (optional)")];
      return labelled(label, input, { hint: property.description, path: `arguments.${name}` });
    };
    const all = Object.entries(properties).map(field);
    return all.length
      ? h("div.stack.argument-fields", all)
      : h("p.muted", "This tool declares no parameters.");
  };
  return orJson(fields, { fits, raw: jsonObject, back: "a form" });
}

function controlFor(property, required) {
  const placeholder = asText(property.default);
  const type = soleType(property);
  const options = property.enum ?? (type === "boolean" && [true, false]);
  if (options) {
    const leftOut = required ? [] : [[undefined, placeholder ? `Default (${placeholder})` : "Not given"]];
    return choice([...leftOut, ...options.map((option) => [option, asText(option)])], { required });
  }
  if (type === "string") return anyText({ required, placeholder });
  if (type === "integer" || type === "number") return number({ required, placeholder });
  return json({
    required,
    class: "mono",
    placeholder: placeholder || { array: "[…]", object: "{…}" }[type] || "JSON",
  });
}

/** The one type other than null, however the schema spells "or null". */
function soleType({ type, anyOf }) {
  const types = [anyOf?.map((option) => option.type) ?? type].flat().filter((each) => each !== "null");
  return types.length === 1 ? types[0] : undefined;
}
