// The page: a list of clips or events, the chosen one beside its nearest example, and the answers.

import { $, ask, clamp, clock, coloured, dot, make, percent } from "./dom.js";
import { List } from "./list.js";
import { pickClass } from "./picker.js";
import { Player, warm } from "./player.js";
import { Timeline } from "./timeline.js";

const COLOURS = ["#2f7ed8", "#e08214", "#1b9e77", "#c2479b", "#8a63d2", "#b5a000", "#d6453d", "#19a7b8", "#8c6239"];
const NEW_EVENT_SECONDS = 2;
const WATCH_MILLISECONDS = 1500;
const collator = new Intl.Collator(undefined, { numeric: true });
const likeness = (row) => (row.label ? row.sure : row.runnerUpSure);
const ORDERS = {
  helpful: ["Most helpful first", (a, b) => a.rank - b.rank],
  unsure: ["Least sure first", (a, b) => a.sure - b.sure],
  sure: ["Best match first", (a, b) => likeness(b) - likeness(a)],
  name: ["In order", (a, b) => collator.compare(a.video, b.video) || a.start - b.start],
};

let state; // as the server last gave it
let rows = []; // those in the list
let current = null;
let recording = null;
let queue = Promise.resolve();

const isEvents = () => state.kind === "events";
const noun = (count) => `${isEvents() ? "event" : "video"}${count === 1 ? "" : "s"}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const title = (row) => row.label || (row.media && row.problem ? capital(row.problem) : "Cannot be read");
const where = (row) => (isEvents() ? `${clock(row.start)}–${clock(row.end)} · ${row.video}` : row.video);

function colour(label) {
  const place = state.classes.indexOf(label);
  return place < 0 ? "#98a1a4" : (COLOURS[place] ?? `hsl(${(place * 137.5) % 360} 55% 48%)`);
}

const player = new Player($("player"));
const example = new Player($("example"));
const list = new List($("list"), drawRow);
const timeline = new Timeline({
  colour,
  seek: (time) => player.seek(time),
  select: (row) => choose(row),
  change: (old, event) => inTurn(() => changeEvent(old, event)),
});
player.onTime = (time) => isEvents() && timeline.follow(time);

// What is shown

function thumbnail(media) {
  if (!media) return make("span", { className: "blank" });
  const strip = make("img", { src: `/media/${media}/thumbnails.jpg`, alt: "" });
  strip.onload = () => {
    const tiles = strip.naturalWidth / strip.naturalHeight;
    strip.style.objectPosition = `${(100 * Math.floor(tiles / 2)) / (tiles - 1 || 1)}% 0`; // the middle one
  };
  return strip;
}

function drawRow(row) {
  const name = !row.label && row.runnerUp && row.problem.startsWith("none") ? `None, or ${row.runnerUp}?` : title(row);
  const picture = isEvents() ? "" : thumbnail(row.media);
  const text = make("div", {}, make("b", {}, dot(colour(row.label)), name), make("small", {}, where(row)));
  const mark = make("output", {}, row.answered ? "✓" : row.media ? percent(row.sure) : "");
  const node = make("div", { className: "row", role: "option", title: row.video }, picture, text, mark);
  node.classList.toggle("answered", row.answered);
  node.ariaSelected = String(row.key === current?.key);
  node.onclick = () => choose(row);
  return node;
}

function fillSelect(select, options) {
  const wanted = select.value || new URLSearchParams(location.hash.slice(1)).get(select.id);
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  if (options.some(([value]) => value === wanted)) select.value = wanted;
}

function arrange() {
  const counts = new Map();
  for (const { label } of state.rows) counts.set(label, (counts.get(label) ?? 0) + 1);
  const [total, answered] = [state.rows.length, state.rows.filter((row) => row.answered).length];
  const counted = (text, count = 0) => `${text} (${count.toLocaleString()})`;
  fillSelect($("filter"), [
    ["all", counted("All", total)],
    ...state.classes.map((name) => [`=${name}`, counted(name, counts.get(name))]),
    ...(isEvents() ? [] : [["=", counted("No label", counts.get(""))]]),
    ["answered", counted("Your answers", answered)],
  ]);
  const orders = isEvents() ? ["unsure", "name", "sure"] : Object.keys(ORDERS);
  fillSelect($("order"), orders.map((name) => [name, ORDERS[name][0]]));
  const [filter, order] = [$("filter").value, $("order").value];
  const lateness = (row) => (order === "name" ? 0 : row.answered ? 2 : row.media ? 0 : 1);
  rows = state.rows
    .filter((row) => filter === "all" || (filter === "answered" ? row.answered : filter === `=${row.label}`))
    .sort((a, b) => lateness(a) - lateness(b) || ORDERS[order][1](a, b));
  Object.assign($("bar"), { max: total || 1, value: answered });
  $("progress").textContent = `${answered.toLocaleString()} of ${total.toLocaleString()} ${noun(total)} answered`;
}

function take(next) {
  state = next;
  document.title = `Review ${state.file}`;
  $("file").textContent = state.file;
  $("undo").disabled = !state.undoable.length;
  complain(state.problem);
  arrange();
}

function choose(row, { stay = false } = {}) {
  const isSame = row?.key === current?.key;
  current = row ?? null;
  if (isEvents()) {
    recording = state.recordings.find(({ video }) => video === (row ?? recording)?.video) ?? state.recordings[0];
    $("recording").value = recording.video;
    const events = state.rows.filter(({ video }) => video === recording.video);
    timeline.show({ duration: recording.duration, events, classes: state.classes, selected: row?.key });
    const loop = row ? [row.start, row.end] : null;
    if (stay && player.token === recording.media) player.keepTo(loop);
    else player.show(recording.media, { loop });
  } else if (!(isSame && stay)) {
    player.show(row?.media, { otherwise: row?.problem ?? "No video fits this filter." });
  }
  const like = state.examples[row?.example];
  example.show(like?.media, { otherwise: row?.media ? "No example to show." : "" });
  $("example-title").textContent = like ? `${row.answered ? "An" : "Nearest"} example of ${like.label}` : "Nearest example";
  $("example-name").textContent = like ? row.example.split("/").pop() : "";
  $("example-name").title = row?.example ?? "";
  $("name").textContent = row ? where(row) : (recording?.video ?? "");
  drawVerdict();
  const place = rows.indexOf(row);
  list.show(rows, isSame && stay ? -1 : place);
  if (!isEvents()) setTimeout(() => row === current && warm(rows[place + 1]?.media), 500);
}

function drawVerdict() {
  const row = current;
  $("says").textContent = !row ? "" : row.answered ? "Your answer" : "Prediction";
  $("label").textContent = row ? title(row) : `No ${noun(1)} chosen`;
  coloured($("dot"), colour(row?.label));
  const isDone = state.rows.length && state.rows.every((other) => other.answered || !other.media);
  const facts = !row?.media ? [row?.problem] : row.answered ? [isDone ? "Everything is answered." : "Saved, and used as an example."] : [
    `${percent(row.sure)} sure`,
    row.runnerUp && `${row.label ? "next" : "nearest"}: ${row.runnerUp}, ${percent(row.runnerUpSure)}`,
    row.label && row.problem,
  ];
  $("details").textContent = facts.filter(Boolean).join(" · ");
  for (const id of ["accept", "mark-start", "mark-end"]) $(id).disabled = !row;
  const choice = (text, key, onclick, label) => {
    const parts = [label === undefined ? "" : dot(colour(label)), make("span", {}, text), key && make("kbd", {}, key)];
    return make("button", { onclick, disabled: !row, ariaPressed: String(label !== undefined && label === row?.label) }, ...parts);
  };
  // Of very many classes, the later ones get a button only when they are likely.
  const offered = state.classes.filter((name, place) => place < 18 || [row?.label, row?.runnerUp].includes(name));
  $("choices").replaceChildren(
    ...offered.map((name, place) => choice(name, place < 9 ? String(place + 1) : "", () => give(() => name), name)),
    choice(isEvents() ? "Remove event" : "None of these", "N", () => give(() => ""), ""),
    choice(state.classes.length > 9 ? "Find or add a class…" : "Add a class…", "C", KEYS.c),
  );
}

function complain(text) {
  Object.assign($("problem"), { textContent: text, hidden: !text });
}

// Answers. Each waits for the one before, so that a quick key never lands on the wrong clip.

function inTurn(action) {
  queue = queue.then(action).catch((error) => complain(error.message));
}

const byKey = (key) => state.rows.find((row) => row.key === key);

function give(labelOf) {
  inTurn(async () => {
    const row = current;
    if (!row) return;
    const [label, place] = [labelOf(row), Math.max(0, rows.indexOf(row))];
    const event = label ? { video: row.video, start: row.start, end: row.end, label } : null;
    take(await ask("/api/answer", isEvents() ? { old: row, new: event } : { key: row.key, label }));
    $("status").textContent = `Saved: ${where(row)} is ${label || (isEvents() ? "no event" : "none of these")}`;
    const next = place + (rows[place]?.key === row.key ? 1 : 0);
    const waiting = rows[next]?.answered && !row.answered ? rows.find((other) => !other.answered && other.media) : null;
    choose(waiting ?? rows[Math.min(next, rows.length - 1)]);
  });
}

async function changeEvent(old, { start, end, label }) {
  const event = { video: recording.video, start, end, label };
  try {
    take(await ask("/api/answer", { old: old ?? null, new: event }));
    $("status").textContent = `Saved: ${clock(start)}–${clock(end)} is ${label}`;
  } finally {
    choose(state.undoable.map(byKey).find(Boolean) ?? byKey(current?.key), { stay: true });
  }
}

function markEdge(edge) {
  const time = player.time;
  inTurn(() => current && changeEvent(current, { ...current, [edge]: time }));
}

function addEvent() {
  const start = Math.min(player.time, recording.duration - 0.5);
  const end = Math.min(start + NEW_EVENT_SECONDS, recording.duration);
  inTurn(() => pickClass(state.classes, colour, (label) => inTurn(() => changeEvent(null, { start, end, label }))));
}

function undo() {
  inTurn(async () => {
    const keys = state.undoable;
    if (!keys.length) return;
    take(await ask("/api/undo", {}));
    $("status").textContent = "Undone";
    choose(keys.map(byKey).find(Boolean) ?? byKey(current?.key) ?? rows[0]);
  });
}

// Keys and controls

const move = (step) => inTurn(() => choose(rows[clamp(rows.indexOf(current) + step, 0, rows.length - 1)]));
const KEYS = {
  enter: () => give((row) => row.label),
  n: () => give(() => ""),
  0: () => give(() => ""),
  c: () => inTurn(() => current && pickClass(state.classes, colour, (label) => give(() => label))),
  u: undo,
  " ": () => player.toggle(),
  arrowdown: () => move(1),
  arrowup: () => move(-1),
  arrowleft: () => player.step(-1),
  arrowright: () => player.step(1),
};
const EVENT_KEYS = {
  a: addEvent,
  "[": () => markEdge("start"),
  "]": () => markEdge("end"),
  delete: KEYS.n,
  "+": () => timeline.zoom(0.5),
  "-": () => timeline.zoom(2),
};

function onKey(event) {
  const key = event.key.toLowerCase();
  const isForControl = event.target.matches("select, button:focus-visible") && /^(enter| |arrow.*)$/.test(key);
  if ($("picker").open || isForControl) return;
  const name = /^[1-9]$/.test(key) && state.classes[key - 1];
  let action = name ? () => give(() => name) : (KEYS[key] ?? (isEvents() && EVENT_KEYS[key]));
  if ((event.ctrlKey && !event.altKey) || event.metaKey) action = key === "z" && undo;
  if (!action || (event.altKey && key.startsWith("arrow"))) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("arrow")) action(); // a held key must not answer clips unseen
}

async function watch() {
  const seen = state.version;
  try {
    const next = await ask(`/api/state?unless=${seen}`);
    inTurn(() => {
      if (!next || state.version !== seen) return;
      const was = current;
      take(next);
      const overlaps = (row) => row.video === was?.video && row.start < was.end && row.end > was.start;
      choose(byKey(was?.key) ?? rows.find(overlaps) ?? (was && rows[0]), { stay: true });
    });
  } catch (error) {
    complain(error.message);
    state.version = "";
  }
  setTimeout(watch, WATCH_MILLISECONDS);
}

async function start() {
  take(await ask("/api/state"));
  if (isEvents()) {
    $("timeline").hidden = false;
    $("subject").textContent = "Recording";
    fillSelect($("recording"), state.recordings.map(({ video }) => [video, video]));
  }
  choose(rows[0]);
  for (const id of ["filter", "order"]) {
    $(id).onchange = () => {
      history.replaceState(null, "", `#${new URLSearchParams({ filter: $("filter").value, order: $("order").value })}`);
      arrange();
      choose(rows[0]);
      $(id).blur();
    };
  }
  $("recording").onchange = ({ target }) => {
    recording = { video: target.value };
    choose(rows.find(({ video }) => video === target.value));
    target.blur();
  };
  const keys = { accept: "enter", undo: "u", "add-event": "a", "mark-start": "[", "mark-end": "]", "zoom-in": "+", "zoom-out": "-" };
  for (const [id, key] of Object.entries(keys)) $(id).onclick = KEYS[key] ?? EVENT_KEYS[key];
  // A clicked button gives up the focus, so that Enter still accepts.
  addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
  addEventListener("keydown", onKey);
  watch();
}

start().catch((error) => complain(error.message));
