// A filter rewrites the address. Any other form calls the route of the JSON API that its attributes name:
//   data-method, data-path   the route; {field} in the path is taken from the form
//   data-confirm             a question to ask first
//   data-then                the page to go to, or
//   data-say, data-reveal    a message, and text to copy; {field} in these three is taken from the answer
//   data-named               a blank `name` is the file's
// A file is sent as the body with the other fields as the query. Without one, the fields are a JSON body.
// A button marked data-previews asks for a dry run, and shows how the file is read in the form's `.reading`.

import { go, load, refresh } from "./navigation.js";
import { describeReading } from "./reading.js";
import { credentials, remember } from "./session.js";

const unanswered = new WeakMap();
const words = (text) => text.split(",").map((word) => word.trim()).filter(Boolean);
// What is no number is sent as it was typed, so that the API's refusal can name it.
const number = (text) => (Number.isFinite(Number(text)) ? Number(text) : text);
const READERS = { flag: () => true, number, words, numbers: (text) => words(text).map(number) };

export function applyFilters(form, changed) {
  // A preset and a text box can share a name, and the one that was touched last wins.
  for (const other of form.elements) {
    if (other !== changed && other.name === changed?.name && other.type !== "checkbox") other.value = "";
  }
  const resets = changed?.hasAttribute("data-resets");
  const kept = ([name, value]) => value.trim() && (!resets || [changed.name, "view"].includes(name));
  changed?.closest("[data-implied]")?.removeAttribute("data-implied");
  const implied = form.querySelector("[data-implied] input")?.name;
  const query = new URLSearchParams([...new FormData(form)].filter(kept).filter(([name]) => name !== implied));
  go(form.getAttribute("action") + (query.size ? `?${query}` : ""), resets ? null : form);
}

export async function signIn(form) {
  const secret = form.querySelector("#token").value.trim();
  if (!/^[\x20-\x7e]+$/.test(secret)) return report(form, "A token has only ASCII characters.", { failed: true });
  if (!(await call(form, "GET", "/v1/me", null, credentials(secret)))) return;
  remember(secret);
  if (location.pathname !== "/sign-in") return load();
  const next = new URLSearchParams(location.search).get("next");
  return go(/^\/[a-z]/.test(next) ? next : "/submit");
}

export async function send(form, previews = false) {
  // A field named `dataset` hides the form's own.
  const parts = ["method", "path", "confirm", "then", "say", "reveal"];
  const [method, path, question, then, say, reveal] = parts.map((part) => form.getAttribute(`data-${part}`));
  if (question && !confirm(question)) return;
  const { file, ...fields } = readFields(form);
  const reading = form.querySelector(".reading");
  reading?.replaceChildren();
  if (previews) fields.dry_run = true;
  let address = fill(path, fields, encodeURIComponent);
  for (const [, name] of path.matchAll(/{(\w+)}/g)) delete fields[name];
  let body = Object.keys(fields).length ? new Blob([JSON.stringify(fields)], { type: "application/json" }) : null;
  if (file) {
    if (form.hasAttribute("data-named")) fields.name ??= file.name.slice(0, 200);
    const pairs = Object.entries(fields).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
    address += `?${new URLSearchParams(pairs)}`;
    // Systems guess a file's type differently, and the API reads the bytes.
    body = file.slice(0, file.size, "application/octet-stream");
  }
  const answer = await call(form, method, address, body, credentials());
  if (!answer) return;
  if (previews) return reading.append(...describeReading(answer));
  if (then) return go(fill(then, answer, encodeURIComponent));
  form.reset();
  report(form, fill(say ?? "", answer), { copy: reveal && fill(reveal, answer) });
  if (!form.hasAttribute("data-stay")) await refresh();
}

function fill(template, values, encode = String) {
  return template.replace(/{(\w+)}/g, (_, name) => encode(values[name]));
}

/** Blanks are left out, ticked boxes of one name make a list, and a name `outer.inner` is nested. */
function readFields(form) {
  const fields = {};
  for (const input of form.elements) {
    if (!input.name || !input.value?.trim() || (input.type === "checkbox" && !input.checked)) continue;
    const [name, outer] = input.name.split(".").reverse();
    const home = outer ? (fields[outer] ??= {}) : fields;
    if (input.type === "file") home[name] = input.files[0];
    else if (input.dataset.type) home[name] = READERS[input.dataset.type](input.value);
    else if (input.type === "checkbox") (home[name] ??= []).push(input.value);
    else home[name] = input.value.trim();
  }
  return fields;
}

/** The decoded answer, or null once the form shows why there is none. `fetch` cannot report an upload's progress. */
async function call(form, method, address, body, headers) {
  if (form.ariaBusy === "true") return null;
  const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
  const bar = form.querySelector("progress") ?? document.createElement("progress");
  request.upload.onprogress = ({ loaded, total }) =>
    loaded < total ? (bar.value = loaded / total) : bar.removeAttribute("value");
  request.open(method, address);
  // The key lasts until an answer comes, so that sending the form again after a silence acts once.
  if (!unanswered.has(form)) unanswered.set(form, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  request.setRequestHeader("Idempotency-Key", unanswered.get(form));
  for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
  report(form, "");
  [form.ariaBusy, bar.hidden] = ["true", false];
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(body);
  });
  [form.ariaBusy, bar.hidden] = ["false", true];
  if (request.status > 0 && request.status < 500) unanswered.delete(form);
  if (request.status >= 200 && request.status < 300) return request.response ?? {};
  const silence = "The service did not answer. If a file was being sent, it may be too large, or may have changed.";
  const unknown = request.status === 401 && "This token is unknown or revoked.";
  report(form, unknown || request.response?.detail || silence, { failed: true });
  return null;
}

function report(form, text, { failed = false, copy } = {}) {
  const output = form.querySelector("output");
  output.className = failed ? "failed" : "";
  output.textContent = text;
  if (copy) output.append(Object.assign(document.createElement("code"), { textContent: copy }));
}
