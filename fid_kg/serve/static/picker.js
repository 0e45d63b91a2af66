import { get } from "./api.js";
import { $, count, fill, h } from "./dom.js";

/** A search box for entities. Enter takes the first result, and the arrow keys move through them. */
export function picker(root, onPick) {
  const input = $("input", root);
  const list = $(".options", root);
  let latest, timer;

  const option = (entity) => {
    const id = entity.id !== entity.label && entity.id;
    const about = [entity.description, id, count(entity.degree, "fact")].filter(Boolean).join(" · ");
    return h("button", { type: "button", onclick: () => pick(entity) }, entity.label, h("small", {}, about));
  };

  function pick(entity) {
    close();
    input.value = "";
    onPick(entity);
  }

  function close() {
    clearTimeout(timer);
    latest = null;
    list.hidden = true;
  }

  async function search() {
    clearTimeout(timer);
    const q = input.value.trim();
    if (!q) return close();
    const request = (latest = get("search", { q }).then(
      (found) => (found.length ? found.map(option) : h("p", {}, "No entity has such a name.")),
      (error) => h("p", {}, error.message),
    ));
    const content = await request;
    if (request === latest) fill(list, content).hidden = false;
  }

  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(search, 100);
  };
  root.onkeydown = async (event) => {
    const stops = [input, ...list.querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      stops[stops.indexOf(event.target) + step]?.focus();
    } else if (event.key === "Enter" && event.target === input) {
      await search();
      if (!list.hidden) $("button", list)?.click();
    } else if (event.key === "Escape") close();
  };
  return {
    close,
    start(text) {
      input.value = text;
      input.select();
      close();
      search();
    },
  };
}
