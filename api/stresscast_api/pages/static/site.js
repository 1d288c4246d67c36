// Every listener is on the document, so that it outlives the pages that are swapped in.

import { save } from "./charts.js";
import { applyFilters, send, signIn } from "./forms.js";
import { announceOutage, go, load, start } from "./navigation.js";
import { credentials, followOtherTabs, remember } from "./session.js";
import { showTip } from "./tips.js";

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = event.target;
  if (form.matches(".filters")) applyFilters(form);
  else if (form.matches("[data-sign-in]")) signIn(form);
  else send(form, event.submitter?.hasAttribute("data-previews"));
});

document.addEventListener("change", ({ target }) => {
  if (target.form?.matches(".filters")) applyFilters(target.form, target);
});

document.addEventListener("click", (event) => {
  const control = event.target.closest("a[href], button");
  if (control?.matches("[data-sign-out]")) {
    remember(null);
    load();
  } else if (control?.matches("[data-copy]")) {
    copy(control);
  } else if (control?.matches("[data-signed]")) {
    event.preventDefault();
    download(control.href);
  } else if (control?.matches("a[href^='/']:not([download])")) {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(control.href).then(() => control.closest(".pager") && document.querySelector("[data-live]:has(.pager)")?.scrollIntoView());
  }
});

for (const type of ["storage", "pageshow"]) addEventListener(type, followOtherTabs);
for (const type of ["scroll", "pointerdown"]) addEventListener(type, (event) => showTip(event, []), true);

async function download(address) {
  const answer = await fetch(address, { headers: credentials() }).catch(() => null);
  announceOutage(answer?.ok ? "" : "The download failed. Try again.");
  if (answer?.ok) save(await answer.blob(), answer.headers.get("Content-Disposition").match(/"(.+)"/)[1]);
}

/** The clipboard is offered only over HTTPS and on localhost. Elsewhere the text is left selected. */
async function copy(button) {
  const text = button.previousElementSibling;
  getSelection().selectAllChildren(text);
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(text.textContent);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

start();
