// How many lines a text takes. Rows and nodes are placed before they are drawn, so it is a guess.

/** Generous widths of a letter, and heights of a line, in pixels. */
const NAME = { letter: 7.8, line: 19 };
const SMALL = { letter: 6.5, line: 17 };

/** The lines of small text within `width` pixels, if it breaks after spaces and hyphens. */
export function linesOf(text, width, { letter } = SMALL) {
  const room = Math.max(1, Math.floor(width / letter));
  if (text.length <= room) return text ? 1 : 0;
  let [lines, used] = [0, Infinity];
  for (const word of text.split(/(?<= |-(?!\d))/)) {
    const { length } = word.trimEnd();
    if (used + length > room) {
      const more = Math.ceil(length / room);
      [lines, used] = [lines + more, room - more * room];
    }
    used += word.length;
  }
  return lines;
}

/** The height that a name and the small text below it need, beyond one line each. */
export function addedHeight(name, below, width) {
  const added = (text, font) => (linesOf(text, width, font) - 1) * font.line;
  return added(name, NAME) + added(below, SMALL);
}
