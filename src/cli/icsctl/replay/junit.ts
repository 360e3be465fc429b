import { escapeCodeUnit } from "../../../../xdr/text/escape.ts";
import { escapeLines } from "../../common/run-program.ts";

export interface TestCase {
  readonly name: string;
  readonly problem?: { readonly kind: "failure" | "error"; readonly message: string; readonly text: string };
}

/** XML 1.0 cannot represent most control characters, U+FFFE or U+FFFF, even as character references. */
function escapeXml(text: string): string {
  return escapeLines(text)
    .replace(/[\ufffe\uffff]/g, escapeCodeUnit)
    .replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function formatJunit(suiteName: string, testCases: readonly TestCase[], durationMs: number): string {
  const countProblems = (kind: string): number =>
    testCases.filter(({ problem }) => problem?.kind === kind).length;
  const totals =
    `tests="${testCases.length}" failures="${countProblems("failure")}" errors="${countProblems("error")}"` +
    ` time="${(durationMs / 1000).toFixed(3)}"`;
  const elements = testCases.map(({ name, problem }) => {
    const startTag = `    <testcase classname="${escapeXml(suiteName)}" name="${escapeXml(name)}"`;
    if (!problem) return `${startTag}/>`;
    const { kind, message, text } = problem;
    return `${startTag}>\n      <${kind} message="${escapeXml(message)}">${escapeXml(text)}</${kind}>\n    </testcase>`;
  });
  return [
    '<?xml version="1.0" encoding="UTF-8"?>',
    `<testsuites ${totals}>`,
    `  <testsuite name="${escapeXml(suiteName)}" ${totals}>`,
    ...elements,
    "  </testsuite>",
    "</testsuites>\n",
  ].join("\n");
}
