// A unified diff, rearranged into pairs of old and new lines.

/**
 * Rows are `{skipped}`, for unchanged lines that were left out, or `{before, after, changed}`.
 * A side is `{number, text, span}`, or absent. `span` is the part of the text that differs.
 */
export function sideBySide(diff) {
  const rows = [];
  let [oldNumber, newNumber, removed, added] = [1, 1, [], []];
  const flush = () => {
    for (const row of paired(removed, added)) rows.push(row);
    [removed, added] = [[], []];
  };
  for (const line of diff.split("\n")) {
    const text = line.slice(1);
    if (line[0] === "-") removed.push({ number: oldNumber++, text });
    else if (line[0] === "+") added.push({ number: newNumber++, text });
    else flush();
    if (line[0] === " ") {
      rows.push({ before: { number: oldNumber++, text }, after: { number: newNumber++, text } });
    } else if (line[0] === "@") {
      const [, from, to] = line.match(/^@@ -(\d+)\S* \+(\d+)/).map(Number);
      if (from > oldNumber) rows.push({ skipped: from - oldNumber });
      [oldNumber, newNumber] = [from, to];
    }
  }
  flush();
  return rows;
}

/** Pairs removed and added lines that set the same key, and the rest in their order. */
function paired(removed, added) {
  const rows = [];
  let [i, j] = [0, 0];
  const catchUp = (untilOld, untilNew) => {
    while (i < untilOld || j < untilNew) {
      const [before, after] = [i < untilOld && removed[i++], j < untilNew && added[j++]];
      if (before && after) markDifference(before, after);
      rows.push({ before, after, changed: true });
    }
  };
  const places = Map.groupBy(added.keys(), (index) => keyIn(added[index]));
  removed.forEach((line, index) => {
    const match = places.get(keyIn(line))?.find((place) => place >= j);
    if (match === undefined) return;
    catchUp(index, match);
    catchUp(index + 1, match + 1);
  });
  catchUp(removed.length, added.length);
  return rows;
}

function keyIn(line) {
  return line.text.split(": ", 1)[0];
}

function markDifference(before, after) {
  const [a, b] = [before, after].map((line) => line.text.match(/[\p{L}\p{N}]+|./gsu) ?? []);
  const shortest = Math.min(a.length, b.length);
  let [head, tail] = [0, 0];
  while (head < shortest && a[head] === b[head]) head++;
  while (head + tail < shortest && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const [start, end] = [a.slice(0, head).join(""), a.slice(a.length - tail).join("")];
  if (!(start + end).trim()) return;
  for (const line of [before, after]) line.span = [start.length, line.text.length - end.length];
}
