import { EventEmitter } from "node:events";
import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { startNode } from "../testing/nodes.ts";

const ROOT = join(import.meta.dirname, "../..");
const readText = (path: string) => readFileSync(join(ROOT, path), "utf8");

/** The names that a module exports, values and types alike. */
function getExportNames(path: string): string[] {
  const source = readText(path);
  return [
    ...(source.match(/(?<=^export )default/m) ?? []),
    ...source
      .matchAll(/^export (?:async )?(?:function|class|const|interface|type) (\w+)/gm)
      .map(([, name]) => name),
    ...source
      .matchAll(/^export (?:type )?\{([^}]*)\}/gm)
      .flatMap(([, list]) => list.match(/\w+(?=\s*(,|$))/g)),
    ...source
      .matchAll(/^export \* from "(.*)"/gm)
      .flatMap(([, file]) => getExportNames(join(dirname(path), file))),
  ];
}

/** The names that api.md shows as code in the section of `entryPoint`, with `*` expanded. */
function getDocumentedNames(entryPoint: string): string[] {
  const section = readText("docs/api.md").split(`\n## ${entryPoint}\n`)[1].split("\n## ")[0];
  const names = [...section.matchAll(/`(\w+\*?)[^`]*`/g)].map(([, name]) => name);
  const suffixes = section.match(/^`\*` is one of (.*)/m)?.[1].match(/(?<=`)\w+(?=`)/g) ?? [];
  return names.flatMap((name) =>
    name.endsWith("*") ? suffixes.map((each) => name.replace("*", each)) : name,
  );
}

const ENTRY_POINTS = Object.entries(manifest.exports)
  .filter(([, file]) => file.endsWith(".js"))
  .map(([subpath, file]) => [join("ics-rpc", subpath), file.replace(/^\.\/dist\/(.*)\.js$/, "$1.ts")]);

test.each(ENTRY_POINTS)("the API reference lists every export of %s", async (entryPoint, path) => {
  const names = getExportNames(path);
  expect(names).toEqual(expect.arrayContaining(Object.keys(await import(join(ROOT, path)))));
  const documented = new Set(getDocumentedNames(entryPoint));
  if (entryPoint === "ics-rpc/ics")
    for (const name of getDocumentedNames("ics-rpc/stubs")) documented.add(name);
  if (entryPoint === "ics-rpc") documented.add("Node");
  expect(names.filter((name) => !documented.has(name))).toEqual([]);
});

test("the API reference lists every member of Node", async () => {
  const members = Object.getOwnPropertyNames(Object.getPrototypeOf(await startNode()));
  const documented = [
    ...Object.getOwnPropertyNames(EventEmitter.prototype),
    ...getDocumentedNames("ics-rpc"),
  ];
  expect(members.filter((name) => !documented.includes(name))).toEqual([]);
});

function getAnchors(path: string): string[] {
  return [...readText(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

test("every link of the manual leads to a file of the package, and to a heading in it", () => {
  const isPackaged = (path) =>
    ["README.md", "LICENSE", ...manifest.files].some((each) => `${path}/`.startsWith(`${each}/`));
  const deadLinks = globSync(["*.md", "docs/**/*.md"], { cwd: ROOT }).flatMap((page) =>
    [...readText(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].flatMap(([link, file, anchor]) => {
      const path = file ? join(dirname(page), file) : page;
      const isLive =
        isPackaged(path) && existsSync(join(ROOT, path)) && (!anchor || getAnchors(path).includes(anchor));
      return isLive ? [] : `${page}: ${link}`;
    }),
  );
  expect(deadLinks).toEqual([]);
});
