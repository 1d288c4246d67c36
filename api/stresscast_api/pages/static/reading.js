// Shows how the API read a file of series. Names are users' text, so they are only ever appended as text.

const SHOWN_CHANNELS = 100;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const numbers = (tag, texts) => texts.map((text) => element(tag, { className: "number" }, text));

export function describeReading({ rows, step, start, end, channels, first_rows: firstRows, notes }) {
  const spacing = step ? `, in steps of ${step}` : "";
  const span = start ? `, from ${start} to ${end}` : ", without dates";
  const summary = `${counted(rows, "row")} of ${counted(channels.length, "channel")}${spacing}${span}.`;
  const headings = numbers("th", ["Missing", ...firstRows.map(({ time }) => time)]);
  const lines = channels.slice(0, SHOWN_CHANNELS).map(({ name, missing_share: share }, at) => {
    const values = firstRows.map(({ values }) => (values[at] === null ? "–" : Number(values[at].toPrecision(6))));
    const cells = numbers("td", [`${(100 * share).toFixed(1)}%`, ...values]);
    return element("tr", {}, element("th", { scope: "row", className: "name" }, name), ...cells);
  });
  const head = element("thead", {}, element("tr", {}, element("th", {}, "Channel"), ...headings));
  const table = element("table", {}, head, element("tbody", {}, ...lines));
  const unshown = channels.length > SHOWN_CHANNELS ? [`The table shows the first ${SHOWN_CHANNELS} channels.`] : [];
  return [
    element("p", {}, element("strong", {}, summary)),
    element("div", { className: "scroll", role: "region", ariaLabel: "First rows", tabIndex: 0 }, table),
    element("ul", { className: "muted" }, ...[...unshown, ...notes].map((note) => element("li", {}, note))),
  ];
}
