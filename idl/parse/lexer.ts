import moo from "moo";
import { Comments } from "./comments.ts";
import type { Token } from "./token.ts";

// `program`, `version` and the `.svc` keywords are not reserved, because existing files use them as
// identifiers.
const KEYWORDS = `bool case char const default double enum float hyper int long opaque short signed string
  struct switch typedef union unsigned void`.split(/\s+/);

/** The tokenizer. It accepts any input, because an inactive `#if` branch may contain arbitrary text. */
export const lexer = moo.compile({
  passthrough: /^[ \t]*%[^\n]*/,
  newline: { match: "\n", lineBreaks: true },
  // DOS files end with Ctrl-Z, and concatenated files may contain a BOM at any offset.
  space: new RegExp(`[ \\t\\f\\v\\u00a0\\ufeff${String.fromCharCode(0x1a)}]+`),
  comment: [{ match: /\/\*[\s\S]*?\*\//, lineBreaks: true }, { match: /\/\/[^\n]*/ }],
  string: /"(?:[^"\\\n]|\\[^\n])*"/,
  unclosed: [{ match: /\/\*[\s\S]*/, lineBreaks: true }, { match: /"[^\n]*/ }],
  qualified: /(?:[A-Za-z_]\w*)?(?:::[A-Za-z_]\w*)+/,
  name: { match: /[A-Za-z_]\w*/, type: moo.keywords({ keyword: KEYWORDS }) },
  number: [{ match: /\d(?:[\w.]|'\w)*/ }, { match: /'(?:[^'\\\n]|\\[^\n]\w{0,2})'/ }],
  punctuation: /\.\.\.|##|<<|>>|[<>=!]=|&&|\|\||[-+*/%&|^~!?:;,=#<>(){}[\]]/,
  stray: /[\ud800-\udbff][\udc00-\udfff]|[^\n]/,
});

// Matches a line continuation. A C passthrough line repeats its `%` prefix after each continuation.
const CONTINUATION = /\\[ \t]*\n%?/g;

/**
 * Tokenizes `text`, which must have LF line endings. Joins continued lines, and preserves source locations.
 */
export function tokenizeText(file: string, text: string): Token[] {
  const tokens: Token[] = [];
  const comments = new Comments();
  const getLocation = createLocator(text);
  let startsLine = true;
  let hasLeadingSpace = false;
  lexer.reset(text.replace(CONTINUATION, ""));
  for (let match = lexer.next(); match; match = lexer.next()) {
    const { type, text, offset } = match;
    if (type === "newline") startsLine = true;
    else if (type === "comment") comments.addComment(text, getLocation(offset), match.lineBreaks);
    else if (type !== "space") {
      const { line, column } = getLocation(offset);
      const length = text.length;
      const token = {
        type: type as Token["type"],
        text,
        file,
        line,
        column,
        length,
        startsLine,
        hasLeadingSpace,
      };
      comments.attachComments(token);
      tokens.push(token);
      startsLine = hasLeadingSpace = false;
      continue;
    }
    hasLeadingSpace = true;
  }
  return tokens;
}

/** Returns a function that maps increasing offsets in the joined text to locations in the original `text`. */
function createLocator(text: string): (offset: number) => { line: number; column: number } {
  const continuations = [...text.matchAll(CONTINUATION)];
  let continuationIndex = 0;
  let removedChars = 0;
  let line = 1;
  let lineStart = 0;
  let lineEnd = text.indexOf("\n");
  return (offset) => {
    while (
      continuationIndex < continuations.length &&
      continuations[continuationIndex].index <= offset + removedChars
    ) {
      removedChars += continuations[continuationIndex++][0].length;
    }
    while (lineEnd !== -1 && lineEnd < offset + removedChars) {
      line++;
      lineStart = lineEnd + 1;
      lineEnd = text.indexOf("\n", lineStart);
    }
    return { line, column: offset + removedChars - lineStart + 1 };
  };
}
