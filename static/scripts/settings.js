// The Settings form becomes the socket's configure action.

import { on } from "./page.js";

const ANY_OBJECT = { kind: "json_schema", source: '{"type": "object"}' };

/** The server is also told what the form first held, so that it saves only what was changed. */
export function configurationOf(form) {
  const untouched = form.cloneNode(true);
  untouched.reset();
  const { as_default } = form.elements;
  return {
    ...setupOf(form),
    before: setupOf(untouched),
    distrust: valuesOf(form, "[name=trust]:not(:checked)"),
    as_default: as_default.checked,
    default_before: as_default.checked ? JSON.parse(as_default.dataset.before) : null,
  };
}

const valuesOf = (form, selector) => [...form.querySelectorAll(selector)].map((input) => input.value);

function setupOf(form) {
  const { system, stop, prefill, kind, source, must_call } = form.elements;
  const unescaped = (line) => line.replace(/\\([n\\])/g, (_all, sign) => (sign === "n" ? "\n" : sign));
  const strings = stop.value.split("\n").filter(Boolean).map(unescaped);
  const options = { stop: strings.length ? strings : null, prefill: prefill.value || null };
  for (const input of form.querySelectorAll("[type=number]")) {
    options[input.name] = input.value ? input.valueAsNumber : null;
  }
  const isObject = kind.value === "json_object";
  if (kind.value) options.constraint = isObject ? ANY_OBJECT : { kind: kind.value, source: source.value };
  const tools = valuesOf(form, "[name=tools]:checked");
  return { system: system.value, options, tools, must_call: must_call.checked };
}

on("change", "[name=kind]", ({ form, value }) => {
  const { source } = form.elements;
  source.disabled = source.parentElement.hidden = !value || value === "json_object";
});
