import type { Diagnostics } from "./diagnostics.ts";
import { MAX_CONSTANT_BITS, MAX_NESTING } from "./limits.ts";
import { parseInteger } from "./literals.ts";
import type { Token } from "./parse/token.ts";

/** Undefined after an error has been reported, which suppresses follow-on errors. */
type Result = bigint | undefined;

const fromBoolean = (condition: boolean): bigint => (condition ? 1n : 0n);

const UNARY = new Map<string, (a: bigint) => bigint>([
  ["-", (a) => -a],
  ["+", (a) => a],
  ["~", (a) => ~a],
  ["!", (a) => fromBoolean(a === 0n)],
]);

const BINARY = new Map<string, [precedence: number, apply: (a: bigint, b: bigint) => bigint]>([
  ["||", [1, (a, b) => fromBoolean(a !== 0n || b !== 0n)]],
  ["&&", [2, (a, b) => fromBoolean(a !== 0n && b !== 0n)]],
  ["|", [3, (a, b) => a | b]],
  ["^", [4, (a, b) => a ^ b]],
  ["&", [5, (a, b) => a & b]],
  ["==", [6, (a, b) => fromBoolean(a === b)]],
  ["!=", [6, (a, b) => fromBoolean(a !== b)]],
  ["<", [7, (a, b) => fromBoolean(a < b)]],
  [">", [7, (a, b) => fromBoolean(a > b)]],
  ["<=", [7, (a, b) => fromBoolean(a <= b)]],
  [">=", [7, (a, b) => fromBoolean(a >= b)]],
  ["<<", [8, (a, b) => a << b]],
  [">>", [8, (a, b) => a >> b]],
  ["+", [9, (a, b) => a + b]],
  ["-", [9, (a, b) => a - b]],
  ["*", [10, (a, b) => a * b]],
  ["/", [10, (a, b) => a / b]],
  ["%", [10, (a, b) => a % b]],
]);

/** Evaluates non-empty `tokens` as a C integer expression, with arbitrary precision and no wraparound. */
export function evaluateExpression(
  tokens: readonly Token[],
  resolveName: (name: Token) => Result,
  diagnostics: Diagnostics,
): Result {
  let position = 0;
  let hasFailed = false;

  function reportError(at: Token | undefined, message: string, hint?: string): bigint {
    if (!hasFailed) diagnostics.report(at ?? tokens.at(-1), message, hint);
    hasFailed = true;
    return 0n;
  }

  function acceptToken(text: string): boolean {
    const isMatch = tokens[position]?.text === text;
    if (isMatch) position++;
    return isMatch;
  }

  function checkBitWidth(value: bigint, at: Token): bigint {
    const isInRange = BigInt.asIntN(MAX_CONSTANT_BITS + 1, value) === value;
    return isInRange ? value : reportError(at, `integer value has more than ${MAX_CONSTANT_BITS} bits`);
  }

  // `isEvaluated` is false in a short-circuited operand, where division by zero is not an error.
  function parseConditional(depth: number, isEvaluated: boolean): bigint {
    const condition = parseBinary(1, depth, isEvaluated);
    if (hasFailed || !acceptToken("?")) return condition;
    const consequent = parseConditional(depth + 1, isEvaluated && condition !== 0n);
    if (!acceptToken(":")) return reportError(tokens[position], "expected ':' in a conditional expression");
    const alternate = parseConditional(depth + 1, isEvaluated && condition === 0n);
    return condition !== 0n ? consequent : alternate;
  }

  function parseBinary(minPrecedence: number, depth: number, isEvaluated: boolean): bigint {
    let left = parseOperand(depth, isEvaluated);
    for (;;) {
      const operator = tokens[position];
      const [precedence, apply] = BINARY.get(operator?.text) ?? [0];
      if (hasFailed || !apply || precedence < minPrecedence) return left;
      position++;
      const { text } = operator;
      const isShortCircuit = (text === "&&" && left === 0n) || (text === "||" && left !== 0n);
      const right = parseBinary(precedence + 1, depth, isEvaluated && !isShortCircuit);
      if (!isEvaluated) continue;
      if ((text === "/" || text === "%") && right === 0n) return reportError(operator, "division by zero");
      if ((text === "<<" || text === ">>") && (right < 0n || right > MAX_CONSTANT_BITS)) {
        return reportError(operator, `cannot shift by ${right} bits`);
      }
      left = checkBitWidth(apply(left, right), operator);
    }
  }

  function parseOperand(depth: number, isEvaluated: boolean): bigint {
    const token: Token | undefined = tokens[position++];
    if (!token) return reportError(token, "expected an operand at the end of the expression");
    if (depth > MAX_NESTING) return reportError(token, `expression nests deeper than ${MAX_NESTING} levels`);
    const unary = UNARY.get(token.text);
    if (unary) return unary(parseOperand(depth + 1, isEvaluated));
    if (token.text === "(") {
      const value = parseConditional(depth + 1, isEvaluated);
      return acceptToken(")") ? value : reportError(token, "unmatched '('");
    }
    if (token.type === "number") {
      const value = parseInteger(token.text);
      if (value !== undefined) return checkBitWidth(value, token);
      const hint = /^0\d+$/.test(token.text) ? "a leading 0 makes a number octal" : undefined;
      return reportError(token, `'${token.text}' is not an integer`, hint);
    }
    if (token.type !== "name" && token.type !== "qualified" && token.type !== "keyword") {
      return reportError(token, `expected an integer, found '${token.text}'`);
    }
    const value = resolveName(token);
    hasFailed ||= value === undefined;
    return value ?? 0n;
  }

  const value = parseConditional(0, true);
  if (position < tokens.length)
    reportError(tokens[position], `expected an operator, found '${tokens[position].text}'`);
  return hasFailed ? undefined : value;
}
