// The query tab: an editor, the answers, and their proofs in the evidence pane.

import { post } from "./api.js";
import { $, count, fill, h } from "./dom.js";
import { showPane } from "./evidence.js";
import { percent, steps } from "./steps.js";

const PAGE = 25;
const DRAWN = { known: 8, predicted: 3 }; // answers whose proofs share the first picture

export class QueryTab {
  #request = null;
  #result = null;
  #chosen = null;

  constructor(evidence, readable) {
    this.evidence = evidence;
    this.readable = readable;
    $("#editor").onsubmit = (event) => {
      event.preventDefault();
      this.#run();
    };
    $("#sparql").onkeydown = ({ key, ctrlKey, metaKey }) => {
      if (key === "Enter" && (ctrlKey || metaKey)) this.#run();
    };
    $("#predicting input").onchange = () => this.#request && this.#run();
  }

  offer({ queries, predicts }) {
    $("#predicting").hidden = !predicts;
    $("#exact").hidden = predicts;
    const start = (query) => {
      $("#sparql").value = query;
      this.#run();
    };
    fill($("#starters"), queries.map(({ title, query }) => h("button", { onclick: () => start(query) }, title)));
    $("#sparql").value ||= (queries[1] ?? queries[0])?.query ?? "";
  }

  #run() {
    const query = $("#sparql").value;
    if (query.trim()) this.#fetch({ query, predictions: $("#predicting input").checked ? null : 0, page_size: PAGE });
  }

  /** With an offset, the page joins the answers that are there. */
  async #fetch(request) {
    this.#request = request;
    $("#results").ariaBusy = true;
    const reply = await post("query", request).catch((error) => error);
    if (request !== this.#request) return;
    $("#results").ariaBusy = false;
    if (reply instanceof Error) {
      fill($("#results"), h("p.warning.problem", { role: "alert" }, reply.message));
      return this.evidence.show(null);
    }
    if (request.offset) {
      const answers = [...this.#result.answers, ...reply.answers].sort((a, b) => a.predicted - b.predicted);
      this.#result = { ...this.#result, answers, next_offset: reply.next_offset };
      return this.#render();
    }
    this.#result = reply;
    this.#choose(null);
    $("#outcome").scrollTop = 0;
  }

  #choose(answer) {
    this.#chosen = answer;
    this.#render();
    const { known, predicted } = this.#split();
    const drawn = answer ? [answer] : [...known.slice(0, DRAWN.known), ...predicted.slice(0, DRAWN.predicted)];
    this.evidence.show(drawn.length ? { ...picture(drawn, this.#result.anchors), saved: this.#result } : null);
  }

  #split() {
    const { answers } = this.#result;
    return { known: answers.filter((each) => !each.predicted), predicted: answers.filter((each) => each.predicted) };
  }

  #render() {
    const { form, count: total, notes, next_offset: offset } = this.#result;
    const { known, predicted } = this.#split();
    const remarks = notes.map((note) => h("p.note.warning", {}, note));
    if (form !== "select") {
      const text = form === "count" ? total.toLocaleString("en") : total ? "Yes" : "No";
      return fill($("#results"), h("p.text", {}, text), remarks);
    }
    const hadFocus = $("#results").contains(document.activeElement);
    const heading = `${known.length < total ? `${known.length} of ` : ""}${count(total, "known answer")}`;
    const list = (answers) => h("ol.answers", {}, answers.map((answer) => this.#row(answer)));
    fill(
      $("#results"),
      remarks,
      h("h2", {}, total ? heading : "No known answers"),
      list(known),
      offset !== null && h("button.more", { onclick: () => this.#fetch({ ...this.#request, offset }) }, "Show more"),
      predicted.length > 0 && [h("h2", {}, count(predicted.length, "predicted answer")), list(predicted)],
    );
    if (hadFocus) $("#results .chosen > button")?.focus({ preventScroll: true });
  }

  #row(answer) {
    const { id, label, score, predicted, proof } = answer;
    const isChosen = answer === this.#chosen;
    const summary = h(
      "button",
      { ariaExpanded: isChosen, onclick: () => this.#choose(isChosen ? null : answer) },
      h("span", {}, label, id !== label && !id.startsWith('"') && h("small", {}, id)),
      predicted && h("span.badge", {}, percent(score)),
    );
    const details = isChosen && [
      proof.length ? steps(proof, this.readable) : h("p.note", {}, "It needs no fact to answer this query."),
      h("button.link.see", { onclick: () => showPane("evidence") }, "See the proof"),
    ];
    return h(isChosen ? "li.chosen" : "li", {}, summary, details);
  }
}

/** The proofs of some answers as one subgraph. */
function picture(answers, anchors) {
  const facts = answers.flatMap(({ proof }) => proof).map((fact) => ({ ...fact, cited: true }));
  const nodes = new Map(answers.map(({ id, label, predicted }) => [id, { id, label, mark: predicted ? "predicted" : "answer" }]));
  for (const { head, head_id, tail, tail_id } of facts) {
    for (const [id, label] of [[head_id, head], [tail_id, tail]]) {
      if (!nodes.has(id)) nodes.set(id, { id, label, mark: anchors.includes(id) ? "entity" : "path" });
    }
  }
  return { nodes: [...nodes.values()], facts };
}
