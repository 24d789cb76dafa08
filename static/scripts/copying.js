import { on, turnOf } from "./page.js";

const CONFIRMATION_MS = 1500;

const SOURCES = {
  message: (button) => turnOf(button).querySelector(".message").textContent,
  reply: (button) => button.value,
  code: (button) => button.closest(".code").querySelector("code").textContent.replace(/\n$/, ""),
};

on("click", "[data-copy]", async (button) => {
  await copy(SOURCES[button.dataset.copy](button));
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), CONFIRMATION_MS);
});

function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Over plain HTTP from another machine, there is only the old command.
  const supply = (event) => {
    event.preventDefault();
    event.clipboardData.setData("text/plain", text);
  };
  document.addEventListener("copy", supply, { once: true });
  document.execCommand("copy");
}
