import { get } from "./api.js";
import { Conversation } from "./conversation.js";
import { $, count, fill, h } from "./dom.js";
import { Evidence, showPane } from "./evidence.js";
import { picker } from "./picker.js";
import { QueryTab } from "./query.js";

let relations = new Map();
const readable = (relation) => relations.get(relation) ?? relation;
const evidence = new Evidence(readable);
const conversation = new Conversation(evidence.of("chat"), readable);
const queries = new QueryTab(evidence.of("query"), readable);

function route() {
  const view = location.hash === "#query" ? "query" : "chat";
  document.body.dataset.view = view;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
  $("[data-show=conversation]").textContent = view === "query" ? "Query" : "Conversation";
  $("#legend .entity").textContent = view === "query" ? "In the query" : "In the question";
  $("#legend .path").textContent = view === "query" ? "Known fact" : "Supporting path";
  showPane("conversation");
  evidence.switchTo(view);
}
addEventListener("hashchange", route);
route();

const search = picker($("#search"), (entity) => {
  showPane("evidence");
  evidence.open(entity.id);
});
document.addEventListener("click", ({ target }) => target.closest("#search") || search.close());
for (const button of document.querySelectorAll("[data-show]")) button.onclick = () => showPane(button.dataset.show);

try {
  const info = await get("info");
  relations = new Map(Object.entries(info.relations));
  const sizes = [count(info.entities, "entity", "entities"), count(info.facts, "fact"), count(info.passages, "passage")];
  document.title = `${info.name} · fid-kg`;
  $("#summary").textContent = [info.name, ...sizes.filter((size) => !size.startsWith("0"))].join(" · ");
  $("#privacy").textContent = info.endpoint
    ? `Open requests and their evidence go to ${info.endpoint}.`
    : "Your questions stay on this server.";
  fill($("#examples"), info.examples.map((text) => h("button", { onclick: () => conversation.ask(text) }, text)));
  queries.offer(info);
} catch (error) {
  fill($("#examples"), h("p.warning", {}, error.message));
}
