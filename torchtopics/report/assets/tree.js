// The tree of topics: a row a topic, and the branches that join them on the left.

// The topics from top to bottom. The tree may be as deep as it is long, so this does not recurse.
function treeOrder() {
  const [size, order, waiting] = [data.topics.length, [], [data.topics.length + data.tree.length - 1]];
  while (waiting.length) {
    const node = waiting.pop();
    if (node < size) order.push(node);
    else waiting.push(data.tree[node - size][1], data.tree[node - size][0]);
  }
  return order;
}

// A row is one unit high, and the root is at x = 0 and the topics at x = 1.
function branches(order) {
  const [points, top] = [[], data.tree.at(-1)?.[2] || 1];
  order.forEach((k, row) => (points[k] = [1, row + 0.5]));
  return data.tree.map(([left, right, height]) => {
    const [[x0, y0], [x1, y1], x] = [points[left], points[right], 0.97 * (1 - height / top)];
    points.push([x, (y0 + y1) / 2]);
    return `M${x0} ${y0}H${x}V${y1}H${x1}`;
  });
}

// Returns each topic's row, from top to bottom.
function drawTree(box, choose) {
  const order = treeOrder();
  const row = (k) =>
    html(
      "div",
      { id: `leaf-${k}`, role: "option", style: hue(data.topics[k].family), title: data.topics[k].label, click: () => choose(k) },
      html("span", { class: "label" }, topicLabel(k)),
      html("span", { class: "note" }, percent(data.topics[k].share)),
    );
  const rows = new Map(order.map((k) => [k, row(k)]));
  const frame = { viewBox: `-0.02 0 1.02 ${order.length}`, preserveAspectRatio: "none", "aria-hidden": true };
  box.replaceChildren(html("div", {}, svg("svg", frame, svg("path", { d: branches(order).join("") })), [...rows.values()]));
  return rows;
}
