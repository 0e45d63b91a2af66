// The right-hand pane: the picture, one entity's facts, and the passages.

import { get } from "./api.js";
import { $, count, download, fill, h, slice } from "./dom.js";
import { Picture } from "./picture.js";

const PAGE = 15;

export function showPane(name) {
  document.body.dataset.pane = name;
}

export class Evidence {
  #answer = null;
  #opening = null;
  #view = null;
  #latest = new Map();

  constructor(readable) {
    this.readable = readable;
    this.picture = new Picture($("#graph"), { onOpen: (id) => this.open(id), readable });
    $("#fit").onclick = () => this.picture.fit({ whole: true });
    $("#save-image").onclick = () => download(this.picture.png(), "evidence.png");
    $("#save-json").onclick = () =>
      download(new Blob([JSON.stringify(this.#answer.saved ?? this.#answer, null, 2)], { type: "application/json" }), "evidence.json");
  }

  /** The pane as one view sees it. What a hidden view shows waits until that view is back. */
  of(view) {
    const show = (answer) => {
      this.#latest.set(view, answer);
      if (view === this.#view) this.#show(answer);
    };
    return { show };
  }

  switchTo(view) {
    this.#view = view;
    this.#show(this.#latest.get(view) ?? null);
  }

  /** With null, the pane is emptied. */
  #show(answer) {
    this.#answer = answer;
    this.#close();
    const passages = answer?.passages ?? [];
    $("#passages").hidden = !passages.length;
    const [cited, others] = [passages.filter((p) => p.cited), passages.filter((p) => !p.cited)];
    const heading = `${count(others.length, cited.length ? "other passage" : "passage")} found, not cited`;
    fill(
      $("#passages"),
      cited.length > 0 && [h("h2", {}, "Passages"), h("ol", {}, cited.map(passage))],
      others.length > 0 && h("details", {}, h("summary", {}, heading), h("ol", {}, others.map(passage))),
    );
    $("#passages").scrollTop = 0;
    $("#blank").textContent = answer ? "No facts were found." : "The facts behind an answer appear here.";
    // Facts that none of the question's entities leads to are guesses, and no evidence.
    const isGuess = !answer || (!answer.nodes.some((node) => node.mark !== "other") && answer.source !== "writer");
    this.picture.show(isGuess ? [] : answer.nodes, isGuess ? [] : answer.facts, answer?.citations, this.#view === "query");
    this.#refresh();
  }

  /** Show an entity's facts beside the picture, and add them to it. */
  async open(id, known = []) {
    const request = (this.#opening = get("entity", { id, limit: PAGE, offset: known.length }).catch((error) => error));
    const entity = await request;
    if (request !== this.#opening) return;
    const close = h("button", { onclick: () => this.#close(), ariaLabel: "Close" }, "×");
    $("#inspector").hidden = false;
    if (entity instanceof Error) return fill($("#inspector"), h("header", {}, h("p.warning", {}, entity.message), close));

    const facts = [...known, ...entity.facts];
    const groups = Map.groupBy(facts, ({ relation, is_tail }) =>
      is_tail ? this.readable(relation) : `… ${this.readable(relation)} → ${entity.label}`,
    );
    const link = (fact) => h("li", {}, h("button.link", { onclick: () => this.open(fact.id) }, fact.label));
    const rest = entity.degree - facts.length;
    fill(
      $("#inspector"),
      h("header", {}, h("h2", {}, entity.label), close),
      h("p.note", {}, [entity.description, id !== entity.label && id, count(entity.degree, "fact")].filter(Boolean).join(" · ")),
      [...groups].map(([relation, own]) => [h("h3", {}, relation), h("ul", {}, own.map(link))]),
      rest > 0 && h("button.more", { onclick: () => this.open(id, facts) }, `Show ${Math.min(rest, PAGE)} more`),
    );
    if (!known.length) $("#inspector").scrollTop = 0;

    const edges = entity.facts.map(({ id: other, relation, is_tail }) => ({
      head_id: is_tail ? id : other, relation, tail_id: is_tail ? other : id, cited: false,
    }));
    this.picture.mark(id);
    if (this.picture.has(id)) this.picture.add(entity.facts, edges, id);
    else this.picture.show([{ id, label: entity.label, mark: "entity" }, ...entity.facts], edges);
    this.picture.mark(id);
    this.#refresh();
  }

  #close() {
    this.#opening = null;
    $("#inspector").hidden = true;
    this.picture.mark(null);
  }

  #refresh() {
    const { nodes, facts } = this.picture.size;
    fill($("#size"), nodes > 0 && [count(facts, "fact"), h("span", {}, " · click a node to expand it")]);
    $("#blank").hidden = nodes > 0;
    $("#legend").hidden = !nodes || !this.#answer;
    $("#legend .predicted").hidden = !this.#answer?.facts.some((fact) => fact.predicted);
    $("#fit").disabled = $("#save-image").disabled = !nodes;
    $("#save-json").disabled = !this.#answer;
  }
}

function passage({ title, text, highlights, cited }) {
  const parts = highlights.map(([start, end], number) => [
    slice(text, highlights[number - 1]?.[1] ?? 0, start),
    h("mark", {}, slice(text, start, end)),
  ]);
  const body = h("p", {}, parts, slice(text, highlights.at(-1)?.[1] ?? 0));
  return h(cited ? "li.cited" : "li", {}, title && h("h3", {}, title), body);
}
