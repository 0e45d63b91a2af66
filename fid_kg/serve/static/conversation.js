// The left-hand pane. The conversation lives here alone: each question carries the turns before it.

import { ask } from "./api.js";
import { $, fill, h, slice } from "./dom.js";
import { showPane } from "./evidence.js";
import { picker } from "./picker.js";
import { steps } from "./steps.js";

const REMEMBERED_TURNS = 6;
const SHOWN_PEERS = 12;

export class Conversation {
  #turns = [];
  #running = null;
  #onPick = null;
  #picker = picker($("#relink .picker"), (entity) => this.#onPick(entity));

  constructor(evidence, readable) {
    this.evidence = evidence;
    this.readable = readable;
    $("#composer").onsubmit = (event) => {
      event.preventDefault();
      const text = $("#question").value.trim();
      if (!text || this.#running) return;
      $("#question").value = "";
      this.ask(text);
    };
    $("#stop").onclick = () => this.#running?.abort();
    $("#restart").onclick = () => this.#restart();
    $("#unlink").onclick = () => this.#onPick(null);
    $("#keep").onclick = () => $("#relink").close();
  }

  ask(text) {
    const turn = { reply: h("div.reply"), answer: null };
    turn.element = h("li.turn", {}, h("p.asked", {}, text), turn.reply);
    turn.reply.onclick = () => turn.answer && !turn.element.matches(".shown") && this.#show(turn, turn.answer);
    this.#turns.push(turn);
    $("#turns").append(turn.element);
    this.#frame();
    this.#run(turn, { question: text });
  }

  async #run(turn, body) {
    this.#running?.abort();
    const running = (this.#running = new AbortController());
    const earlier = this.#turns.slice(0, this.#turns.indexOf(turn)).filter(({ answer }) => answer);
    const history = earlier.slice(-REMEMBERED_TURNS).map(({ answer }) => answer.turn);
    const text = h("p.text.long");
    const follow = () => turn.element.scrollIntoView({ block: "nearest" });
    const listeners = {
      evidence: (evidence) => {
        this.#show(turn, evidence);
        turn.reply.append(h("p.note", {}, "Writing. The first request may have to load the model."));
      },
      text: (piece) => {
        text.append(piece);
        fill(turn.reply, text);
        follow();
      },
    };
    turn.answer = null;
    fill(turn.reply, text).classList.add("busy");
    this.#frame();
    follow();
    try {
      turn.answer = await ask({ ...body, history }, listeners, running.signal);
      this.#render(turn);
      this.#show(turn, turn.answer);
    } catch (error) {
      const retry = h("button.link", { onclick: () => this.#run(turn, body) }, "Try again");
      const message = error.name === "AbortError" ? "Stopped." : error.message;
      fill(turn.reply, text.textContent && text, h("p.warning", { role: "alert" }, `${message} `, retry));
    }
    turn.reply.classList.remove("busy");
    if (this.#running === running) this.#running = null;
    this.#frame();
    follow();
  }

  #render(turn) {
    const { answer, answers, source, confidence, citations, entities, read_as, question, reason, supported } = turn.answer;
    const isLong = source === "writer";
    const peers = answers.slice(1, SHOWN_PEERS + 1).join(", ");
    const more = answers.length - 1 - SHOWN_PEERS;
    const chip = (entity) =>
      h("button.chip", { title: "Change this link", onclick: () => this.#relink(turn, entity) }, entity.label);
    const origin = { reader: "Reader", graph: "From the graph", writer: "Writer" }[source];
    fill(
      turn.reply,
      read_as !== question && h("p.note", {}, `Read as “${read_as}”`),
      answer === null ? h("p.text.none", {}, "No answer") : h(isLong ? "p.text.long" : "p.text", {}, answer),
      turn.answer.predicted && h("p.note.warning", {}, "Predicted: this rests on a fact that the graph does not hold."),
      reason && h("p.note", {}, reason),
      peers && h("p.note", {}, `Also ${peers}${more > 0 ? ` and ${more} more` : ""}`),
      answer !== null && !supported && h("p.note.warning", {}, "The evidence does not bear this out."),
      !isLong && citations.length > 0 && steps(citations.slice(0, 4), this.readable),
      h(
        "div.meta",
        {},
        entities.map(chip),
        h("button.chip.add", { title: "Link an entity", onclick: () => this.#relink(turn, null) }, "+ entity"),
        origin && h("span.source", {}, isLong ? origin : `${origin} · ${Math.round(100 * confidence)}%`),
      ),
      h("button.link.see", { onclick: () => showPane("evidence") }, "See the evidence"),
    );
  }

  /** Replace, remove or add one of a question's entities, and ask it again in its place. */
  #relink(turn, wrong) {
    const { read_as: question, entities, source } = turn.answer;
    const mention = wrong && (wrong.start < 0 ? wrong.label : slice(question, wrong.start, wrong.end));
    this.#onPick = (right) => {
      $("#relink").close();
      const isNamesake = (entity) => right && wrong && wrong.start >= 0 && entity.start === wrong.start;
      const kept = entities.filter((entity) => entity !== wrong && !isNamesake(entity));
      const chosen = right ? [{ id: right.id, start: wrong?.start ?? -1, end: wrong?.end ?? -1 }] : [];
      this.#run(turn, { question, entities: [...chosen, ...kept], mode: source === "writer" ? "long" : "auto" });
    };
    $("#relink h2").textContent = wrong ? `What does “${mention}” mean here?` : "What is the question about?";
    $("#unlink").hidden = !wrong;
    $("#relink").showModal();
    this.#picker.start(mention ?? "");
  }

  #show(turn, answer) {
    for (const other of this.#turns) other.element.classList.toggle("shown", other === turn);
    this.evidence.show(answer);
  }

  #restart() {
    this.#running?.abort();
    this.#turns = [];
    fill($("#turns"));
    this.evidence.show(null);
    this.#frame();
    $("#question").focus();
  }

  #frame() {
    const hasBegun = this.#turns.length > 0;
    $("#welcome").hidden = hasBegun;
    $("#restart").hidden = !hasBegun;
    $("#question").placeholder = hasBegun ? "Ask another question" : "Ask a question";
    $("#send").hidden = Boolean(this.#running);
    $("#stop").hidden = !this.#running;
  }
}
