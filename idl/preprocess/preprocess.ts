import { resolve } from "node:path";
import { suggestName } from "../../xdr/suggest.ts";
import type { Diagnostics } from "../diagnostics.ts";
import { MAX_NESTING } from "../limits.ts";
import { tokenizeText } from "../parse/lexer.ts";
import { formatTokens, isWord, type Token } from "../parse/token.ts";
import { Conditions } from "./conditions.ts";
import { Files, readSource, type SourceFile } from "./files.ts";
import { hasParameters, Macros } from "./macros.ts";

/** Options for finding and preprocessing source files. */
export interface SourceOptions {
  /** Macros to define, each as `NAME` (with the value 1) or `NAME=VALUE`. Default: none. */
  readonly defines?: readonly string[];
  /** Macros to remove after `defines`, such as the predefined `RPC_HDR` and `RPC_XDR`. */
  readonly undefines?: readonly string[];
  /**
   * The directories that `#include` searches, in addition to the including file's directory. Default: none.
   */
  readonly includeDirs?: readonly string[];
  /**
   * Returns the text of the file at `path`, or throws. All file access uses this function. Default:
   * `readSource`.
   */
  readonly read?: (path: string) => string;
}

/** A `%#define` line, which may be the only definition of a constant. */
export interface CDefine {
  readonly name: Token;
  readonly body: readonly Token[];
}

/** A `%#include` line, and the path of the file that contains the line. */
export interface CInclude {
  readonly header: string;
  readonly file: string;
}

/** The output of one preprocessor pass. */
export interface Pass {
  /** The tokens of each input file, with includes expanded. */
  readonly units: readonly (readonly Token[])[];
  readonly cDefines: readonly CDefine[];
}

/** The two passes of rpcgen that determine the wire format. */
export interface Preprocessed {
  /** The pass with `RPC_HDR` defined. */
  readonly header: Pass;
  /** The pass with `RPC_XDR` defined. */
  readonly xdr: Pass;
  /** The object-like macros that only the `RPC_HDR` pass defines. They are usable as constants. */
  readonly headerMacros: readonly CDefine[];
  readonly cIncludes: readonly CInclude[];
}

const COMMAND_LINE = "<command line>";
/** Matches a C cast that cannot truncate an RPC number or size, as in `((u_long) 100003)`. */
const CAST = /\((?:(?:unsigned )?(?:int|long)|unsigned|u_int|u_long|u_?int32_t|rpc[a-z]{4}_t)\)/g;
const IGNORED_DIRECTIVES = ["line", "ident", "sccs", "warning"];
const DIRECTIVES = "define undef include error pragma if ifdef ifndef elif else endif".split(" ");

/** Runs both preprocessor passes over `paths`, in order. A macro remains defined in subsequent files. */
export function preprocessFiles(
  paths: readonly string[],
  options: SourceOptions,
  diagnostics: Diagnostics,
): Preprocessed {
  const { includeDirs = [], read = readSource } = options;
  const files = new Files(read, includeDirs, diagnostics);
  const [header, xdr] = ["RPC_HDR", "RPC_XDR"].map((passMacro) => {
    const preprocessor = new Preprocessor(passMacro, files, options, diagnostics);
    const { cDefines, cIncludes } = preprocessor;
    return { units: paths.map((path) => preprocessor.processInput(path)), cDefines, cIncludes, preprocessor };
  });
  const headerMacros = header.preprocessor.getMacrosMissingFrom(xdr.preprocessor);
  return { header, xdr, headerMacros, cIncludes: [...header.cIncludes, ...xdr.cIncludes] };
}

class Preprocessor {
  readonly cDefines: CDefine[] = [];
  readonly cIncludes: CInclude[] = [];
  private readonly diagnostics: Diagnostics;
  private readonly files: Files;
  private readonly macros: Macros;
  /** The include stack, outermost file first. */
  private readonly stack: SourceFile[] = [];
  private readonly seen = new Set<string>();
  /** The absolute paths of the files that contain `#pragma once`. */
  private readonly once = new Set<string>();
  /** The name in each `#define`, even if `#undef` followed. */
  private readonly definedNames = new Map<string, Token>();
  private output: Token[] = [];

  constructor(passMacro: string, files: Files, options: SourceOptions, diagnostics: Diagnostics) {
    const { defines = [], undefines = [] } = options;
    this.diagnostics = diagnostics;
    this.files = files;
    this.macros = new Macros(diagnostics);
    for (const define of [passMacro, ...defines]) {
      const [name, ...rest] = tokenizeText(
        COMMAND_LINE,
        define.includes("=") ? define.replace("=", " ") : `${define} 1`,
      );
      if (/^[A-Za-z_]\w*(?:$|[=(])/.test(define)) this.macros.defineMacro(name, rest);
      else diagnostics.report(undefined, `cannot define '${define}'`, "use -D NAME or -D NAME=VALUE");
    }
    for (const name of undefines) this.macros.undefineMacro(name);
  }

  processInput(path: string): Token[] {
    this.output = [];
    this.processFile(this.files.openInput(path));
    return this.output;
  }

  getMacrosMissingFrom(other: Preprocessor): CDefine[] {
    return [...this.definedNames.values()]
      .filter(({ text }) => !other.definedNames.has(text))
      .map((name) => ({ name, body: this.macros.expandTokens([name]) }))
      .filter(({ name, body }) => body.length > 0 && body[0].text !== name.text);
  }

  private processFile(file: SourceFile): void {
    if (this.once.has(resolve(file.path))) return;
    this.seen.add(resolve(file.path));
    this.stack.push(file);
    const conditions = new Conditions(this.macros, this.diagnostics);
    // Lines are expanded together, since a macro's arguments may span them.
    let text: Token[] = [];
    const flushText = (): void => {
      for (const token of this.macros.expandTokens(text)) this.output.push(token);
      text = [];
    };
    for (const line of splitLines(file.tokens)) {
      const [first] = line;
      const last = line[line.length - 1];
      if (last.type === "unclosed" && last.text.startsWith("/*")) {
        this.diagnostics.abort({ ...last, length: 2 }, "unterminated comment", "add */");
      }
      if (first.text === "#") {
        flushText();
        const [, directive, ...operands] = line;
        if (directive && !conditions.handleDirective(directive, operands) && conditions.isActive)
          this.handleDirective(directive, operands);
      } else if (!conditions.isActive) continue;
      else if (first.type === "passthrough") this.scanCText(first);
      else for (const token of line) text.push(token);
    }
    flushText();
    conditions.reportUnclosedGroups();
    this.stack.pop();
  }

  private handleDirective(directive: Token, operands: readonly Token[]): void {
    const [name, ...rest] = operands;
    switch (directive.text) {
      case "define":
      case "undef":
        if (!isWord(name)) this.diagnostics.report(directive, `#${directive.text} requires a macro name`);
        else if (directive.text === "define") {
          this.macros.defineMacro(name, rest);
          this.definedNames.set(name.text, name);
        } else this.macros.undefineMacro(name.text);
        break;
      case "include":
        this.includeFile(directive, operands);
        break;
      case "error":
        this.diagnostics.report(directive, `#error ${formatTokens(operands)}`);
        break;
      case "pragma":
        if (name?.text === "once") this.once.add(resolve(directive.file));
        break;
      default:
        // A number starts a line marker, which `cpp` writes to its output.
        if (directive.type === "number" || IGNORED_DIRECTIVES.includes(directive.text)) break;
        this.diagnostics.report(
          directive,
          `unknown directive '#${directive.text}'`,
          suggestName(directive.text, DIRECTIVES),
        );
    }
  }

  private includeFile(directive: Token, operands: readonly Token[]): void {
    const at = operands[0] ?? directive;
    const target = formatTokens(isWord(at) ? this.macros.expandTokens(operands) : operands);
    const [, quoted, angled] = /^(?:"([^"]+)"|<([^>]+)>)/.exec(target) ?? [];
    if (!quoted && !angled) this.diagnostics.abort(at, '#include requires a "file" or a <file>');
    const file = this.files.openInclude(quoted ?? angled, at, Boolean(quoted));
    // A cycle is reported only at the depth limit, because include guards terminate most cycles on the second
    // inclusion.
    if (this.stack.length > MAX_NESTING) {
      const start = this.stack.lastIndexOf(file);
      if (start === -1) this.diagnostics.abort(at, `includes nest deeper than ${MAX_NESTING} levels`);
      const cycle = [...this.stack.slice(start), file].map(({ path }) => path).join(" -> ");
      this.diagnostics.abort(
        at,
        `include cycle: ${cycle}`,
        "remove an #include, or guard the file with #ifndef",
      );
    }
    // The constant 50 approximates the cost of the file lookup, in scanned characters.
    if (this.seen.has(resolve(file.path))) this.macros.countExpansion(file.chars + 50, at);
    this.processFile(file);
  }

  private scanCText(line: Token): void {
    const header = /^\s*%\s*#\s*include\s*["<]([^">]+\.h(?:h|pp)?)[">]/.exec(line.text)?.[1];
    if (header) this.cIncludes.push({ header, file: line.file });
    const start = /^\s*%\s*#\s*define\s/.exec(line.text)?.[0].length;
    if (start === undefined) return;
    const text = line.text.slice(start).replace(CAST, (cast) => " ".repeat(cast.length));
    const [name, ...body] = tokenizeText(line.file, text)
      // Ignores the start of a block comment that ends on a later line.
      .filter((token) => token.type !== "unclosed")
      .map((token) => ({ ...token, line: line.line, column: line.column + start + token.column - 1 }));
    if (isWord(name) && body.length > 0 && !hasParameters(body)) {
      this.cDefines.push({ name, body: this.macros.expandTokens(body) });
    }
  }
}

function* splitLines(tokens: readonly Token[]): Generator<Token[]> {
  let start = 0;
  for (let end = 1; end <= tokens.length; end++) {
    if (end < tokens.length && !tokens[end].startsLine) continue;
    yield tokens.slice(start, end);
    start = end;
  }
}
