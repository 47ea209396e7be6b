// Small helpers. Names only ever reach the page as text nodes.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function coloured(node, colour) {
  node.style.setProperty("--colour", colour);
  return node;
}

export const dot = (colour) => coloured(make("i", { className: "dot" }), colour);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const percent = (share) => `${Math.round(100 * share)}%`;

export function clock(seconds, digits = 1) {
  const time = Number(seconds.toFixed(digits));
  const [hours, minutes] = [Math.floor(time / 3600), Math.floor(time / 60) % 60];
  const rest = (time % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

export async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body ? post : {}).catch(() => {
    throw new Error("Review is not running, so nothing more can be saved. Start it again to carry on.");
  });
  if (response.status === 204) return null;
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}
