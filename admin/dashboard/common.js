// The files of this folder are joined into one module, in the order that admin/assets.c gives.
// Whatever comes from the log reaches the page through el(), as text and never as markup.

const byId = (id) => document.getElementById(id);

// Controls and direction overrides are shown, not obeyed.
const HIDDEN_CHARACTERS = /[\u0000-\u0009\u000b-\u001f\u007f-\u009f\u2028-\u202e\u2066-\u2069]/g;

function visible(value) {
  const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return String(value).replace(HIDDEN_CHARACTERS, escape);
}

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  const present = children.filter((child) => child !== undefined && child !== null);
  node.append(...present.map((child) => (child instanceof Node ? child : visible(child))));
  return node;
}

const count = (n) => n.toLocaleString("en", n < 1e5 ? {} : { notation: "compact" });
const dollars = (n) => `$${n.toFixed(n > 0 && n < 0.01 ? 4 : 2)}`;
const duration = (ms) => (ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`);
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${unit}`;
}

function moment(time) {
  const date = new Date(time);
  const clock = date.toLocaleTimeString([], { hourCycle: "h23" });
  if (date.toDateString() === new Date().toDateString()) return clock;
  return `${date.toLocaleDateString([], { month: "short", day: "numeric" })} ${clock}`;
}

function setPill(id, tone, text) {
  byId(id).className = `pill ${tone}`;
  byId(id).textContent = text;
}

function showDetail(title, ...content) {
  byId("detail-title").textContent = visible(title);
  byId("detail-body").replaceChildren(...content);
  if (!byId("detail").open) byId("detail").showModal();
}

function fieldList(fields) {
  const text = (value) => (typeof value === "object" ? JSON.stringify(value) : value);
  const row = ([name, value]) => [el("dt", "", name), el("dd", "mono", text(value))];
  return el("dl", "", ...Object.entries(fields).flatMap(row));
}

// Redraws a list without dropping the keyboard's place in it.
function refill(parent, children, selector) {
  const place = [...parent.querySelectorAll(selector)].indexOf(document.activeElement);
  parent.replaceChildren(...children);
  parent.querySelectorAll(selector)[place]?.focus({ preventScroll: true });
}

class SignedOut extends Error {}

async function api(path, parameters = {}, options = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const response = await fetch(`api/v1/${path}?${query}`, { ...options, headers });
  if (response.status === 401) throw new SignedOut();
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

const apiJson = async (...call) => (await api(...call)).json();
