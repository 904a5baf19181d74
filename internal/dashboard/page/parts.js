
// What the reader has chosen. It outlives the tab; the token and the data do not.
const view = {
  language: navigator.language.startsWith("zh") ? "zh" : "en",
  theme: "auto", period: "15m", savings: "money", side: "misses", by: "outcome", measure: "firstToken", only: "all",
  ...JSON.parse(localStorage.getItem("sooner-view")),
};

const t = (key, ...values) => (words[key]?.[view.language === "zh" ? 1 : 0] ?? key).replace(/\{(\d)\}/g, (_, i) => values[i]);
const $ = id => document.getElementById(id);

// Strings become text nodes, and nothing here parses markup, so users' text stays text.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

// h("td.number", {title}, ...children) makes an element. The attributes are optional.
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, children[0]?.constructor === Object ? children.shift() : {}, children);
}

const svg = (tag, attributes, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// show replaces a section's content, and keeps the keyboard's place in it.
function show(id, ...children) {
  const focused = $(id).contains(document.activeElement) && document.activeElement.dataset.key;
  fill($(id), {}, children);
  if (focused) $(id).querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({preventScroll: true});
}

const heading = (title, ...beside) => h("div.heading", h("h2", t(title)), beside);
const nothing = key => h("p.nothing", t(key));
const dot = colour => h("i.dot", {style: {background: `var(--${colour})`}});

function chooser(setting, options, label = t) {
  return h("div.chooser", {role: "group"}, options.map(option => h("button", {
    "data-key": `${setting}-${option}`, "aria-pressed": view[setting] === option, onclick: () => choose(setting, option),
  }, label(option))));
}

const locale = () => view.language === "zh" ? "zh-CN" : "en-GB";
const count = n => n.toLocaleString(locale());
const digits = n => String(Number(n.toPrecision(3)));
const percent = share => `${(100 * share).toFixed(share > 0 && share < 0.995 ? 1 : 0)}%`;
const clock = (time, options = {timeStyle: "medium"}) => new Date(time).toLocaleString(locale(), options);
const cssShare = share => `${100 * share}%`;

const units = [[864e11, "d"], [36e11, "h"], [6e10, "min"], [1e9, "s"], [1e6, "ms"], [1e3, "µs"]];

function duration(nanoseconds) {
  const [size, unit] = units.find(([size]) => Math.abs(nanoseconds) >= size) ?? units.at(-1);
  return nanoseconds ? `${digits(nanoseconds / size)} ${unit}` : "0";
}

function money(dollars) {
  if (dollars === null) return t("unknown");
  const precision = dollars && Math.abs(dollars) < 0.1 ? {minimumSignificantDigits: 2, maximumSignificantDigits: 2} : {};
  return dollars.toLocaleString("en-US", {style: "currency", currency: "USD", ...precision});
}

const stageColours = {
  identify: "hit", exact: "hit", embed: "hit", classify: "hit", search: "hit", verify: "hit",
  retry: "bad", queue: "warn", dns: "network", connect: "network", tls: "network", wait: "miss", generate: "miss-soft",
};
const hitOutcomes = ["exact", "semantic", "joined"];
