// Shows graphs, guards, JSON and generated Python and C++, with line numbers, colours and search marks.

const KEYWORDS =
  "and as assert async auto await bool break class const constexpr continue def del double elif else except " +
  "extern False false finally float for from if import in inline int is lambda None not null or pass raise " +
  "return static static_cast struct template True true try void while with yield";

// One line at a time: Inductor keeps its kernels in triple quotes, and they should read as code.
const TOKENS = new RegExp(
  [
    /(?<keyword>#\s*(?:include|pragma|define|if|endif)\b)/.source,
    /(?<comment>#.*|(?<=^\s*)\/\/.*)/.source,
    /(?<plain>'''|""")/.source,
    /(?<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')/.source,
    /(?<literal>\b\d[\d.]*(?:e[+-]?\d+)?L?\b)/.source,
    `(?<word>\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b)`,
    /(?<call>\b[A-Za-z_]\w*(?=\())/.source,
  ].join("|"),
  "g",
);
const LONGEST_COLOURED_LINE = 2000;

function literalPattern(text) {
  return new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
}

// The text as strings, with `wrap(match)` in place of each match.
function replaceWithNodes(text, pattern, wrap) {
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    nodes.push(text.slice(end, match.index), wrap(match));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

function coloured(text) {
  if (text.length > LONGEST_COLOURED_LINE) return text;
  return replaceWithNodes(text, TOKENS, (match) => {
    const className = Object.keys(match.groups).find((name) => match.groups[name] !== undefined);
    return h("span", { className }, match[0]);
  });
}

function marked(text, query) {
  return replaceWithNodes(text, literalPattern(query), (match) => h("mark", {}, match[0]));
}

// `decorate(element, index)` sees each line. A long text comes in batches, the first reaching its first match.
function codeView(text, { query = "", decorate = () => {}, batch = 3000 } = {}) {
  const lines = text.split("\n");
  const matches = (line) => query && line.search(literalPattern(query)) >= 0;
  const listing = h("div", { className: "listing" });
  const more = paged(listing, lines, batch + Math.max(0, lines.findIndex(matches)), (line, index) => {
    const element = h("div", {}, matches(line) ? marked(line, query) : coloured(line));
    decorate(element, index);
    return element;
  });
  return [listing, more];
}
