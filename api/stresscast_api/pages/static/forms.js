// A filter rewrites the address. Any other form calls the route of the JSON API that its attributes name:
//   data-method, data-path   the route; {field} in the path is taken from the form
//   data-confirm             a question to ask first
//   data-tries               a dry run comes first, and {field} in the question is taken from its answer
//   data-follows, data-waits the route of the work that the answer starts, and what to say until that ends
//   data-then                the page to go to, or
//   data-say, data-reveal    a message, and text to copy; {field} in these three is taken from the answer
//   data-chooses             the id of a list in which to choose the answer's `name`
//   data-nullable            on a field: if blank, it is sent as null and not left out
//   data-named               a blank `name` is the file's
// A file is sent as the body with the other fields as the query. Without one, the fields are a JSON body.
// A button marked data-previews asks for a dry run, and shows how the file is read in the form's `.reading`.

import { Refusal, readFields, refuse, requireUnchanged, say } from "./fields.js";
import { go, load, refresh } from "./navigation.js";
import { describeReading } from "./reading.js";
import { credentials, remember } from "./session.js";

const PENDING = ["queued", "running", "fitting", "checking"];

const unanswered = new WeakMap();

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

export function signIn(form) {
  return attempt(form, async () => {
    const secret = form.querySelector("#token").value.trim();
    if (!/^[\x20-\x7e]+$/.test(secret)) throw new Refusal("A token has only ASCII characters.");
    await call(form, { method: "GET", address: "/v1/me" }, credentials(secret));
    remember(secret);
    if (location.pathname !== "/sign-in") return load();
    const next = new URLSearchParams(location.search).get("next");
    return go(/^\/[a-z]/.test(next) ? next : "/submit");
  });
}

export function send(form, previews = false) {
  return attempt(form, async () => {
    const fields = readFields(form);
    const reading = form.querySelector(".reading");
    reading?.replaceChildren();
    if (fields.file) await requireUnchanged(form, fields.file);
    const tryOut = () => call(form, requestOf(form, { ...fields, dry_run: true }));
    if (previews) return reading.append(...describeReading(await tryOut()));
    if (!(await isConfirmed(form, tryOut))) return;
    const from = location.href;
    const answer = await call(form, requestOf(form, fields));
    if (setting(form, "follows")) await follow(form, answer);
    if (location.href === from) await showOutcome(form, answer);
  });
}

// A field named `dataset` hides the form's own.
const setting = (form, name) => form.getAttribute(`data-${name}`);

/** One thing at a time for each form, which shows any refusal. */
async function attempt(form, act) {
  if (form.ariaBusy === "true") return;
  form.ariaBusy = "true";
  say(form, "");
  try {
    await act();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (form.isConnected) refuse(form, error.message);
    else alert(error.message);
  } finally {
    form.ariaBusy = "false";
  }
}

async function isConfirmed(form, tryOut) {
  const question = setting(form, "confirm");
  if (!question) return true;
  // A button acts only if the page, brought up to date, would still offer the very same one.
  if (form.matches(".act")) await refresh();
  if (!form.isConnected) throw new Refusal("Nothing was done, because this page was out of date. Look at it again.");
  return confirm(form.hasAttribute("data-tries") ? fill(question, await tryOut()) : question);
}

/** A worker's refusal, too, is shown in the form, which still holds what must be mended. */
async function follow(form, work) {
  say(form, setting(form, "waits"));
  const address = `${fill(setting(form, "follows"), work)}?wait=20`;
  while (PENDING.includes(work.state)) work = await call(form, { method: "GET", address });
  if (work.error) throw new Refusal(work.error);
}

async function showOutcome(form, answer) {
  if (setting(form, "then")) return go(fill(setting(form, "then"), answer, encodeURIComponent));
  form.reset();
  say(form, fill(setting(form, "say") ?? "", answer), fill(setting(form, "reveal") ?? "", answer));
  await refresh();
  const list = document.getElementById(setting(form, "chooses"));
  if (list) list.value = answer.name;
}

/** A table of sentences is filled in as its sentences. */
function fill(template, values, encode = String) {
  const inWords = (value) => (value instanceof Object ? Object.values(value).join("\n\n") : value);
  return template.replace(/{(\w+)}/g, (_, name) => encode(inWords(values[name]))).trim();
}

function requestOf(form, { file, ...fields }) {
  const [method, path] = [setting(form, "method"), setting(form, "path")];
  const address = fill(path, fields, encodeURIComponent);
  for (const [, name] of path.matchAll(/{(\w+)}/g)) delete fields[name];
  if (!file) {
    const blanks = [...form.querySelectorAll("[data-nullable]")].map(({ name }) => [name, null]);
    const text = JSON.stringify({ ...Object.fromEntries(blanks), ...fields });
    return { method, address, body: new Blob([text], { type: "application/json" }), content: text };
  }
  if (form.hasAttribute("data-named")) fields.name ??= file.name.slice(0, 200);
  const pairs = Object.entries(fields).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  // Systems guess a file's type differently, and the API reads the bytes.
  const body = file.slice(0, file.size, "application/octet-stream");
  return { method, address: `${address}?${new URLSearchParams(pairs)}`, body, content: [file.size, file.lastModified] };
}

/** The decoded answer, or a `Refusal`. `fetch` cannot report an upload's progress. */
async function call(form, { method, address, body, content }, headers = credentials()) {
  const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
  const bar = form.querySelector("progress") ?? document.createElement("progress");
  request.upload.onprogress = ({ loaded, total }) =>
    loaded < total ? (bar.value = loaded / total) : bar.removeAttribute("value");
  request.open(method, address);
  // The key lasts until an answer comes, so that sending the same again after a silence acts once.
  const [keys, asked] = [unanswered.get(form) ?? {}, `${address} ${content}`];
  unanswered.set(form, keys);
  request.setRequestHeader("Idempotency-Key", (keys[asked] ??= crypto.getRandomValues(new Uint32Array(4)).join("-")));
  for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
  bar.hidden = false;
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(body);
  });
  bar.hidden = true;
  if (request.status > 0 && request.status < 500) delete keys[asked];
  if (request.status >= 200 && request.status < 300) return request.response ?? {};
  if (request.status === 401) throw new Refusal("This token is unknown or revoked.");
  const large = form.elements.file ? " The file may be too large." : "";
  throw new Refusal(request.response?.detail ?? `The service did not answer.${large} Try again.`);
}
