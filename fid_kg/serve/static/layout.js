// A radial tree in which no two boxes overlap. Nodes that have a place keep it, so that expanding one
// does not shuffle the picture.

const TURN = 2 * Math.PI;
const LABEL_ROOM = 105;

/**
 * `boxes` maps an id to {width, height, x?, y?}, and gets the missing x and y. `links` are pairs of ids, the
 * most important first. Trees grow from `roots`. `shape` is the pane's width over its height.
 */
export function place(boxes, links, roots, shape) {
  const beside = new Map([...boxes.keys()].map((id) => [id, []]));
  for (const [a, b] of links) {
    beside.get(a).push(b);
    beside.get(b).push(a);
  }
  const taken = [...boxes.values()].filter((box) => "x" in box);
  const isRoomy = boxes.size <= 26; // enough room for every edge's label
  const gap = isRoomy ? { x: 18, y: 16 } : { x: 9, y: 8 };
  const stretch = Math.sqrt(Math.min(Math.max(shape, 0.55), 2.6));
  const seen = new Set();

  function settle(box, x, y) {
    const collides = (other) =>
      2 * Math.abs(box.x - other.x) < box.width + other.width + 2 * gap.x &&
      2 * Math.abs(box.y - other.y) < box.height + other.height + 2 * gap.y;
    for (let step = 0; ; step++) {
      const radius = 7 * Math.sqrt(step); // a sunflower spiral tries the nearest spots first
      box.x = x + radius * Math.cos(2.4 * step) * stretch;
      box.y = y + (radius * Math.sin(2.4 * step)) / stretch;
      if (!taken.some(collides)) return taken.push(box);
    }
  }

  for (const root of [...roots, ...boxes.keys()]) {
    if (seen.has(root)) continue;
    seen.add(root);
    const tree = [{ id: root, depth: 0, leaves: 0 }];
    for (const node of tree) {
      const ids = [...new Set(beside.get(node.id))].filter((id) => !seen.has(id));
      ids.forEach((id) => seen.add(id));
      node.children = ids
        .filter((id) => !("x" in boxes.get(id)))
        .map((id) => ({ id, depth: node.depth + 1, leaves: 0 }));
      tree.push(...node.children);
    }
    for (const node of tree.toReversed()) node.leaves = node.children.reduce((sum, c) => sum + c.leaves, 0) || 1;

    const centre = boxes.get(root);
    const isExpansion = "x" in centre;
    if (isExpansion && tree.length === 1) continue;
    if (!isExpansion) settle(centre, 0, taken.length ? Math.max(...taken.map((box) => box.y)) + 170 : 0);
    const depth = tree.at(-1).depth;
    const reach = isRoomy ? 60 + 75 * depth + 5 * tree.length : 60 + 29 * Math.sqrt(tree.length);
    // The first child points along the pane's long side. New neighbours of an outer node fan away from the middle.
    const isOuter = isExpansion && Math.hypot(centre.x, centre.y) > 50;
    const span = isOuter ? TURN * 0.55 : TURN;
    const first = (span * (tree[0].children[0]?.leaves ?? 0)) / tree[0].leaves;
    tree[0].from = isOuter ? Math.atan2(centre.y, centre.x) - span / 2 : (shape < 1 ? -TURN / 4 : 0) - first / 2;
    tree[0].span = span;
    for (const node of tree) {
      // A node's children stay on its far side, however few siblings it has.
      const fan = node.depth ? Math.min(node.span, 1.2 + 0.16 * node.leaves) : node.span;
      let from = node.from + (node.span - fan) / 2;
      for (const child of node.children) {
        Object.assign(child, { parent: node, from, span: (fan * child.leaves) / node.leaves });
        child.isSpine = child === node.children[0] && (!node.depth || node.isSpine);
        from += child.span;
      }
    }
    // The first path is the supporting one: it is placed first, and nothing may cover it.
    for (const node of tree.slice(1).sort((a, b) => b.isSpine - a.isSpine)) {
      const [box, parent] = [boxes.get(node.id), boxes.get(node.parent.id)];
      const angle = node.from + node.span / 2;
      const radius = reach * (node.depth / depth) ** (isRoomy ? 0.9 : 0.7);
      let x = centre.x + radius * Math.cos(angle) * stretch;
      const y = centre.y + (radius * Math.sin(angle)) / stretch;
      const needed = (box.width + parent.width) / 2 + LABEL_ROOM;
      if ((isRoomy || node.isSpine) && Math.abs(y - parent.y) < 60 && Math.abs(x - parent.x) < needed) {
        x = parent.x + needed * Math.sign(x - parent.x);
      }
      settle(box, x, y);
      for (const share of node.isSpine ? [0.3, 0.4, 0.5, 0.6, 0.7] : isRoomy ? [0.5] : []) {
        const between = (axis) => parent[axis] + share * (box[axis] - parent[axis]);
        taken.push({ x: between("x"), y: between("y"), width: 24, height: 0 });
      }
    }
  }
}
