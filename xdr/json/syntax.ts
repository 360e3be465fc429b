// A JSON syntax checker. `JSON.parse` accepts duplicate keys, and often reports no position for an error.

import { getLineAndColumn } from "../text/line-and-column.ts";
import { createJsonError, quoteText } from "./converter.ts";

const WHITESPACE = /[ \t\r\n]*/y;
const LITERAL = /true|false|null|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/y;
const UNESCAPED = /[ !#-[\]-\uffff]*/y;
const ESCAPE = /\\(?:["\\/bfnrt]|u[\da-fA-F]{4})/y;

class Scanner {
  private readonly text: string;
  private position = 0;

  constructor(text: string) {
    this.text = text;
  }

  /** Iterative, so that deeply nested input cannot overflow the stack. */
  scanDocument(): void {
    /** The keys of each open object, and null for each open array. */
    const openContainers: (Set<string> | null)[] = [];
    do {
      const keys = openContainers.at(-1);
      if (keys) this.scanKey(keys);
      if (this.consumeCharacter("{")) {
        if (!this.consumeCharacter("}")) {
          openContainers.push(new Set());
          continue;
        }
      } else if (this.consumeCharacter("[")) {
        if (!this.consumeCharacter("]")) {
          openContainers.push(null);
          continue;
        }
      } else if (this.consumeCharacter('"')) this.scanStringRemainder();
      else if (!this.consumePattern(LITERAL)) this.throwUnexpectedToken("a value");
      while (openContainers.length > 0 && !this.consumeCharacter(",")) {
        const closingBracket = openContainers.pop() ? "}" : "]";
        if (!this.consumeCharacter(closingBracket)) this.throwUnexpectedToken(`',' or '${closingBracket}'`);
      }
    } while (openContainers.length > 0);
    this.consumePattern(WHITESPACE);
    if (this.position < this.text.length) this.throwUnexpectedToken("the end of the text");
  }

  private scanKey(keys: Set<string>): void {
    if (!this.consumeCharacter('"')) this.throwUnexpectedToken("a field name in double quotes");
    const start = this.position - 1;
    this.scanStringRemainder();
    const key: string = JSON.parse(this.text.slice(start, this.position));
    if (keys.has(key)) this.throwSyntaxError(`duplicate field ${quoteText(key)}`, start);
    keys.add(key);
    if (!this.consumeCharacter(":")) this.throwUnexpectedToken("':'");
  }

  private scanStringRemainder(): void {
    do this.consumePattern(UNESCAPED);
    while (this.consumePattern(ESCAPE));
    if (this.text[this.position] !== '"')
      this.throwUnexpectedToken(this.text[this.position] === "\\" ? "a valid escape" : `'"'`);
    this.position++;
  }

  private consumeCharacter(character: string): boolean {
    this.consumePattern(WHITESPACE);
    if (this.text[this.position] !== character) return false;
    this.position++;
    return true;
  }

  private consumePattern(pattern: RegExp): boolean {
    pattern.lastIndex = this.position;
    if (!pattern.test(this.text)) return false;
    this.position = pattern.lastIndex;
    return true;
  }

  private throwUnexpectedToken(description: string): never {
    const actual = /^(?:\\?\w+|.)/su.exec(this.text.slice(this.position))?.[0];
    this.throwSyntaxError(
      `not JSON: expected ${description}, got ${actual ? quoteText(actual) : "the end of the text"}`,
      this.position,
    );
  }

  private throwSyntaxError(reason: string, position: number): never {
    const { line, column } = getLineAndColumn(this.text, position);
    throw createJsonError(`${reason} (at line ${line}, column ${column})`);
  }
}

/** Throws an `XdrError` with the line and column of the first syntax error or duplicate key in `text`. */
export function checkSyntax(text: string): void {
  new Scanner(text).scanDocument();
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    checkSyntax(text);
    throw error;
  }
}

/** Every key is followed by a colon, so `text` has no duplicate key if it has at most `keyCount` colons. */
export function mayHaveDuplicateKeys(text: string, keyCount: number): boolean {
  let colonCount = 0;
  for (let position = text.indexOf(":"); position >= 0; position = text.indexOf(":", position + 1))
    colonCount++;
  return colonCount > keyCount;
}
