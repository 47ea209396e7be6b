// The dialog in which a class is found by its name, or a new one is named.

import { $, dot, make } from "./dom.js";

export function pickClass(classes, colour, use) {
  const pick = (label) => {
    $("picker").close();
    use(label);
  };
  $("typed").value = "";
  $("typed").oninput = () => {
    const typed = $("typed").value.trim();
    const lower = typed.toLowerCase();
    const known = classes.filter((name) => name.toLowerCase().includes(lower));
    const exact = known.filter((name) => name.toLowerCase() === lower);
    // Enter takes what was typed, since `run` may be a new class beside `running`.
    const names = [...new Set([...(exact.length || !typed ? exact : [typed]), ...known])].slice(0, 10);
    $("matches").replaceChildren(...names.map((name) => {
      const text = make("span", {}, known.includes(name) ? name : `New class: ${name}`);
      return make("button", { type: "button", onclick: () => pick(name) }, dot(colour(name)), text);
    }));
  };
  $("picker").firstElementChild.onsubmit = (event) => {
    event.preventDefault();
    $("matches").firstElementChild?.click();
  };
  $("typed").oninput();
  $("picker").showModal();
}
