// Emits the sample server and client. The output has no type annotations, so it is valid TypeScript and
// JavaScript.
import { assignSchemaNames, type Names, RESERVED, Scope } from "../emit/names.ts";
import { formatBlock, formatCall, type Lines, quoteString } from "../emit/text.ts";
import { MAX_SAMPLE_CHARS } from "../limits.ts";
import { getSignatureTypes } from "../print.ts";
import type { Procedure, Schema, Version } from "../schema.ts";
import { MODULE, SampleValues } from "./values.ts";

export type Side = "server" | "client";

/** The identifiers that a variable in a sample program must not shadow. */
const RESERVED_VARIABLES = [
  ...RESERVED,
  MODULE,
  "node",
  "address",
  "console",
  "process",
  "Array",
  "Uint8Array",
];

const INTRODUCTIONS: Record<Side, string> = {
  server:
    "// A sample server, for you to edit. Each handler prints its arguments and returns a minimal value.",
  client: "// A sample client, for you to edit. Calls every procedure once, with minimal arguments.",
};

/**
 * Emits a server or client for every version in `schema`. The program imports the generated module from
 * `specifier`.
 */
export function emitSample(schema: Schema, side: Side, specifier: string): string {
  const names = assignSchemaNames(schema);
  const values = new SampleValues(schema, names);
  const versions = schema.programs.flatMap((program) => program.versions);
  const paragraphs = [
    [
      INTRODUCTIONS[side],
      'import { createNode } from "ics-rpc";',
      `import * as ${MODULE} from ${quoteString(specifier)};`,
    ],
    [
      "// A tcp:// or udp:// address uses ONC RPC.",
      'const address = process.argv[2] ?? "ics://127.0.0.1:7001";',
    ],
    ...(side === "server" ? emitServer : emitClient)(versions, names, values),
  ];
  return `${paragraphs.map((lines) => lines.join("\n")).join("\n\n")}\n`;
}

function emitOmissionComment(name: string): string {
  return `// ${name} is omitted: its sample value requires an extern type or exceeds ${MAX_SAMPLE_CHARS} characters.`;
}

function emitServer(versions: readonly Version[], names: Names, values: SampleValues): Lines[] {
  const emitHandler = (procedure: Procedure): Lines => {
    const name = names.getName(procedure);
    const result = procedure.result && values.getExpression(procedure.result);
    if (procedure.result && !result) return [emitOmissionComment(name)];
    const scope = new Scope(RESERVED_VARIABLES);
    const args = procedure.parameters.map((each, i) => scope.allocateName(each.name ?? `arg${i + 1}`));
    const body = [`${formatCall("console.log", quoteString(name), ...args)};`];
    return formatBlock(
      formatCall(name, ...args),
      result ? [...body, ...`return ${result};`.split("\n")] : body,
      ",",
    );
  };
  return [
    ["const node = await createNode({ listen: [address] });"],
    ...versions.map((version) =>
      formatBlock(
        `node.serve(${MODULE}.${names.getName(version)},`,
        version.procedures.flatMap(emitHandler),
        ");",
      ),
    ),
    [
      'for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => node.close());',
      'console.log("Serving on", node.addresses[0]);',
    ],
  ];
}

function emitClient(versions: readonly Version[], names: Names, values: SampleValues): Lines[] {
  const scope = new Scope(RESERVED_VARIABLES);
  const isCallable = (procedure: Procedure): boolean =>
    getSignatureTypes(procedure).every((type) => values.getExpression(type));
  const emitCalls = (version: Version): Lines => {
    const stubs = scope.allocateName(names.getName(version).toLowerCase());
    const lines = version.procedures.map((procedure) => {
      const name = names.getName(procedure);
      if (!isCallable(procedure)) return emitOmissionComment(name);
      const args = procedure.parameters.map(({ type }) => values.getExpression(type));
      return `console.log(${quoteString(name)}, await ${formatCall(`${stubs}.${name}`, ...args)});`;
    });
    // An unused variable is an error under `noUnusedLocals`.
    const declaration = version.procedures.some(isCallable) ? `const ${stubs} = ` : "";
    return [`${declaration}node.client(${MODULE}.${names.getName(version)}, address);`, ...lines];
  };
  return [["const node = await createNode();"], ...versions.map(emitCalls), ["await node.close();"]];
}
