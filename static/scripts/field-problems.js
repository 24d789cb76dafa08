// A refusal is shown beside the dialog's field whose `data-field` holds its path.

import { byId, on } from "./page.js";

const ID = "field-problem";

/** Return whether the dialog shows that field. */
export function showProblem(path, message) {
  const holds = (control) => !control.disabled && `${path}.`.startsWith(`${control.dataset.field}.`);
  const control = [...byId("dialog").querySelectorAll("[data-field]")].findLast(holds);
  if (!control) return false;
  const label = control.closest("label") ?? control.querySelector("legend");
  const name = label.firstChild.textContent.trim();
  const index = path.match(/\.(\d+)$/)?.[1];
  const subject = index ? `Item ${Number(index) + 1} of ${name}` : name;
  const problem = Object.assign(document.createElement("p"), { id: ID, className: "problem", role: "alert" });
  problem.textContent = message.startsWith(`${path} `) ? subject + message.slice(path.length) : message;
  clearProblem();
  label.after(problem);
  control.ariaInvalid = "true";
  control.setAttribute("aria-describedby", ID);
  control.focus();
  problem.scrollIntoView({ block: "center" });
  return true;
}

export function clearProblem() {
  const control = document.querySelector(`[aria-describedby=${ID}]`);
  control?.removeAttribute("aria-invalid");
  control?.removeAttribute("aria-describedby");
  byId(ID)?.remove();
}

// A change to any field may mend it, as when a tool is switched on for a required call.
on("input", "dialog form", clearProblem);
