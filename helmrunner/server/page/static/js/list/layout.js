// Places a dependency graph in columns: what must come first is on the left.

export const NODE = { width: 216, height: 54 };
const [COLUMN_GAP, ROW_GAP, GROUP_GAP, LANE_HEIGHT] = [56, 16, 40, 6];
/** Columns are centred within this height, so that a long one leaves the others in view. */
const CENTRED_HEIGHT = 520;
const collator = new Intl.Collator("en", { numeric: true });

/**
 * `needs` maps each key to those that it depends on, all of which are keys too. Groups keep the
 * order of the keys. An edge has the points of its route, and `cycle` if it closes one.
 */
export function layOut(needs, heightOf) {
  const result = { nodes: [], edges: [], width: 0, height: 0 };
  for (const group of connected(needs)) {
    const top = result.height && result.height + GROUP_GAP;
    const { columns, edges } = arrange(group, needs, heightOf);
    const heights = columns.map((column) =>
      column.reduce((sum, slot) => sum + slot.height + ROW_GAP, -ROW_GAP),
    );
    const tallest = Math.max(...heights);
    columns.forEach((column, index) => {
      let y = top + Math.max(0, (Math.min(tallest, CENTRED_HEIGHT) - heights[index]) / 2);
      for (const slot of column) {
        Object.assign(slot, { x: index * (NODE.width + COLUMN_GAP), y });
        y += slot.height + ROW_GAP;
        if (slot.key) result.nodes.push(slot);
      }
    });
    for (const { route, ...edge } of edges) {
      result.edges.push({
        ...edge,
        points: route.map(({ x, y, height }) => ({ x, y: y + height / 2 })),
      });
    }
    result.width = Math.max(result.width, columns.length * (NODE.width + COLUMN_GAP) - COLUMN_GAP);
    result.height = top + tallest;
  }
  return result;
}

/** The keys that `links` lead to from `start`, itself included. */
export function reachable(start, links) {
  const found = new Set([start]);
  for (const key of found) for (const next of links.get(key) ?? []) found.add(next);
  return found;
}

export function inverted(needs) {
  const neededBy = new Map([...needs.keys()].map((key) => [key, []]));
  for (const [key, others] of needs) for (const other of others) neededBy.get(other)?.push(key);
  return neededBy;
}

function* connected(needs) {
  const neededBy = inverted(needs);
  const links = new Map(
    [...needs].map(([key, others]) => [key, [...others, ...neededBy.get(key)]]),
  );
  const placed = new Set();
  for (const key of needs.keys()) {
    if (placed.has(key)) continue;
    const group = reachable(key, links);
    for (const each of group) placed.add(each);
    yield [...group].sort(collator.compare);
  }
}

function arrange(group, needs, heightOf) {
  const [columns, edges, slots, lanes, visiting] = [[], [], new Map(), new Map(), new Set()];
  const add = (column, slot) => (
    (columns[column] ??= []).push(slot),
    Object.assign(slot, { column })
  );
  const place = (key) => {
    if (slots.has(key)) return slots.get(key);
    visiting.add(key);
    const earlier = needs
      .get(key)
      .filter((other) => !visiting.has(other))
      .map(place);
    visiting.delete(key);
    const column = Math.max(-1, ...earlier.map((slot) => slot.column)) + 1;
    slots.set(key, add(column, { key, height: heightOf(key), parents: [] }));
    return slots.get(key);
  };
  group.forEach(place);
  for (const to of group) {
    for (const from of needs.get(to)) {
      const [route, target] = [[slots.get(from)], slots.get(to)];
      const cycle = route[0].column >= target.column;
      // An edge that skips a column gets a lane in it, so that it passes behind no node.
      for (let column = route[0].column + 1; column < target.column; column++) {
        const name = `${from} ${column}`;
        if (!lanes.has(name))
          lanes.set(name, add(column, { height: LANE_HEIGHT, parents: [route.at(-1)] }));
        route.push(lanes.get(name));
      }
      if (!cycle) target.parents.push(route.at(-1));
      edges.push({ from, to, cycle, route: [...route, target] });
    }
  }
  // Each slot goes near the middle of its parents, which avoids most crossings.
  const pull = ({ parents }) =>
    parents.reduce((sum, parent) => sum + parent.rank, 0) / (parents.length || 1);
  for (const column of columns) {
    column.sort((a, b) => pull(a) - pull(b)).forEach((slot, rank) => (slot.rank = rank));
  }
  return { columns, edges };
}
