import { h } from "./dom.js";

export const percent = (share) => (share < 0.005 ? "<1%" : `${Math.min(Math.round(100 * share), 99)}%`);

/** Facts as a list, with the predicted ones marked. */
export function steps(facts, readable) {
  const step = ({ head, relation, tail, predicted, probability }) =>
    h(
      predicted ? "li.predicted" : "li",
      {},
      head,
      h("i", {}, ` → ${readable(relation)} → `),
      tail,
      predicted && h("span.badge", {}, `predicted ${percent(probability)}`),
    );
  return h("ol.steps", {}, facts.map(step));
}
