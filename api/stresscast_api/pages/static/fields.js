// What a form's fields hold, and what the form says beneath them.

const MOST_IN_RANGE = 10_000;

const words = (text) => text.split(",").map((word) => word.trim()).filter(Boolean);
// What is no number is sent as it was typed, so that the API's refusal can name it.
const number = (text) => (Number.isFinite(Number(text)) ? Number(text) : text);
const numbers = (text) => words(text.replace(/\s*[-–]\s*/g, "-").replace(/\s+/g, ",")).flatMap(expandRange);
// A comma before a setting belongs to the name, as in dlinear@epochs=5,seeds=1.
const names = (text) => text.split(/\s+|,(?![\w-]+=)/).filter(Boolean);
const READERS = { number, words, numbers, names };

/** A fault that the page finds itself. Like the API's, its message names a field in backticks. */
export class Refusal extends Error {}

function expandRange(text) {
  const [, first, last] = text.match(/^(\d+)-(\d+)$/)?.map(Number) ?? [];
  if (first === undefined) return number(text);
  const length = last - first + 1;
  if (length < 1 || length > MOST_IN_RANGE) {
    throw new Refusal(`A range must rise, and hold at most ${MOST_IN_RANGE.toLocaleString("en")} numbers; got ${text}.`);
  }
  return Array.from({ length }, (_, step) => first + step);
}

/** Blank fields and those that do not apply are left out, boxes of one name make a list, and `outer.inner` is nested. */
export function readFields(form) {
  const fields = {};
  for (const input of form.querySelectorAll("[name]")) {
    const applies = getComputedStyle(input.parentElement).display !== "none";
    const [name, outer] = input.name.split(".").reverse();
    const home = () => (outer ? (fields[outer] ??= {}) : fields);
    if (input.dataset.type === "flag") home()[name] = applies && input.checked;
    else if (!applies || !input.value.trim() || (input.type === "checkbox" && !input.checked)) continue;
    else if (input.type === "file") home()[name] = input.files[0];
    else if (input.type === "checkbox") (home()[name] ??= []).push(input.value);
    else home()[name] = READERS[input.dataset.type]?.(input.value) ?? input.value.trim();
  }
  return fields;
}

/** A browser will not read a file that was saved again after it was chosen. */
export async function requireUnchanged(form, file) {
  if (await file.slice(0, 1).arrayBuffer().catch(() => null)) return;
  form.elements.file.value = "";
  throw new Refusal(`${file.name} has changed since you chose it. Choose it again under \`file\`.`);
}

export function say(form, text, secret) {
  const output = Object.assign(form.querySelector("output"), { className: "", textContent: text });
  for (const input of form.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
  if (!secret) return;
  const button = Object.assign(document.createElement("button"), { type: "button", className: "quiet" });
  button.append("Copy");
  button.toggleAttribute("data-copy");
  output.append(Object.assign(document.createElement("code"), { textContent: secret }), button);
}

/** Show a refusal with the form's labels for the API's names, and open the way to the fields that it names. */
export function refuse(form, text) {
  const named = [];
  const inLabels = text.replace(/`([\w.]+)`/g, (quoted, name) => {
    const input = form.querySelector(`[name="${name}"], [name$=".${name}"]`);
    const label = input?.closest("fieldset")?.querySelector("legend") ?? input?.labels?.[0];
    if (!label) return quoted;
    named.push(input);
    return `“${label.textContent.split(/[,:(]/)[0].trim()}”`;
  });
  say(form, inLabels);
  for (const input of named) {
    input.ariaInvalid = "true";
    input.closest("details")?.setAttribute("open", "");
  }
  const output = Object.assign(form.querySelector("output"), { className: "failed" });
  output.scrollIntoView({ block: "nearest" });
}

/** Put the forms of `old` in the place of their like in `fresh`, with all that they hold but with the fresh choices. */
export function carryOverForms(old, fresh) {
  const formsOf = (part) => [...part.querySelectorAll("form[data-path]")];
  const kept = new Map(formsOf(old).map((form) => [purposeOf(form), form]));
  for (const blank of formsOf(fresh)) {
    const form = kept.get(purposeOf(blank));
    if (!form) continue;
    kept.delete(purposeOf(blank));
    for (const list of form.querySelectorAll("select")) {
      const chosen = list.value;
      list.replaceChildren(...blank.elements[list.id].children);
      // A choice that has gone leaves the list blank, and does not pass to another.
      list.value = chosen;
    }
    blank.replaceWith(form);
  }
}

/** Two forms are alike if they would do the same thing, and ask for the same. */
function purposeOf(form) {
  const route = [...form.attributes].filter(({ name }) => name.startsWith("data-")).map(({ value }) => value);
  return JSON.stringify([route, [...form.querySelectorAll("[name]")].map((input) => [input.id, input.defaultValue])]);
}
