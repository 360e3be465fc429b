import type { Diagnostics } from "../diagnostics.ts";
import { evaluateExpression } from "../expression.ts";
import { isWord, type Token } from "../parse/token.ts";
import type { Macros } from "./macros.ts";

interface Group {
  readonly opening: Token;
  isActive: boolean;
  /** True if no later branch of the group can become active. */
  isDecided: boolean;
  hasElse: boolean;
}

/** The stack of unclosed `#if` groups in one file. */
export class Conditions {
  private readonly groups: Group[] = [];
  private readonly macros: Macros;
  private readonly diagnostics: Diagnostics;

  constructor(macros: Macros, diagnostics: Diagnostics) {
    this.macros = macros;
    this.diagnostics = diagnostics;
  }

  /** Whether the current line is in an active branch. */
  get isActive(): boolean {
    return this.groups.at(-1)?.isActive ?? true;
  }

  /** Processes `directive` and returns true if it is a conditional directive. Otherwise returns false. */
  handleDirective(directive: Token, operands: readonly Token[]): boolean {
    const { text } = directive;
    if (!/^(?:(?:el)?if(?:n?def)?|else|endif)$/.test(text)) return false;
    if (text.startsWith("if")) {
      this.groups.push({ opening: directive, isActive: false, isDecided: !this.isActive, hasElse: false });
    }
    const group = this.groups.at(-1);
    if (!group) this.diagnostics.report(directive, `#${text} without #if`);
    else if (text === "endif") this.groups.pop();
    else if (group.hasElse) this.diagnostics.report(directive, `#${text} after #else`);
    else {
      group.hasElse = text === "else";
      group.isActive = !group.isDecided && (group.hasElse || this.evaluateCondition(directive, operands));
      group.isDecided ||= group.isActive;
    }
    return true;
  }

  /** Reports the groups that are open at the end of the file. */
  reportUnclosedGroups(): void {
    for (const { opening } of this.groups)
      this.diagnostics.report(opening, `#${opening.text} without #endif`);
  }

  private evaluateCondition(directive: Token, operands: readonly Token[]): boolean {
    if (directive.text.endsWith("def")) {
      if (isWord(operands[0])) return this.macros.has(operands[0].text) !== directive.text.endsWith("ndef");
      this.diagnostics.report(directive, `#${directive.text} requires a macro name`);
      return false;
    }
    const tokens = this.macros.expandTokens(this.replaceDefined(operands));
    if (tokens.length > 0) return Boolean(evaluateExpression(tokens, () => 0n, this.diagnostics));
    this.diagnostics.report(directive, `#${directive.text} requires an expression`);
    return false;
  }

  private replaceDefined(tokens: readonly Token[]): Token[] {
    const output: Token[] = [];
    for (let index = 0; index < tokens.length; index++) {
      const token = tokens[index];
      if (token.text !== "defined") {
        output.push(token);
        continue;
      }
      const isParenthesized = tokens[index + 1]?.text === "(";
      const name = tokens[index + (isParenthesized ? 2 : 1)];
      index += isParenthesized ? 3 : 1;
      if (!isWord(name) || (isParenthesized && tokens[index]?.text !== ")")) {
        this.diagnostics.report(token, "'defined' requires a macro name");
      }
      output.push({ ...token, type: "number", text: this.macros.has(name?.text) ? "1" : "0" });
    }
    return output;
  }
}
