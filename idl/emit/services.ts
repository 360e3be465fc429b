// Emits a service object, with procedure stubs, for each `version` block.
import { printDescription } from "../print.ts";
import type { Procedure, Program, Type, Version } from "../schema.ts";
import type { Codecs } from "./codecs.ts";
import type { Module } from "./module.ts";
import { RESERVED, Scope } from "./names.ts";
import { getRuntimeMethod } from "./routines.ts";
import { formatBlock, formatCall, formatJsdoc, indentLines, type Lines, quoteString } from "./text.ts";
import { declareConstant, emitType } from "./types.ts";

/** Emits the `ics-rpc/stubs` calls that encode and decode one argument or result. */
interface ArgumentCodecEmitter {
  emitEncode(side: "icscli" | "icssvr", value: string): string;
  emitDecode(side: "icscli" | "icssvr"): string;
}

export function declareProgram(module: Module, codecs: Codecs, program: Program): Lines[] {
  return [
    declareConstant(module, program, BigInt(program.number)),
    ...program.versions.flatMap((version) => declareService(module, codecs, program, version)),
  ];
}

function getParameterNames({ parameters }: Procedure): string[] {
  const scope = new Scope(RESERVED);
  return parameters.map(({ name }, i) =>
    scope.allocateName(name ?? (parameters.length > 1 ? `arg${i + 1}` : "arg")),
  );
}

function emitServiceType(module: Module, version: Version): Lines {
  return version.procedures.flatMap((procedure) => {
    const names = getParameterNames(procedure);
    const args = procedure.parameters.map(({ type }, i) => `${names[i]}: ${emitType(module, type)}`);
    const result = procedure.result ? emitType(module, procedure.result) : "void";
    const type = `${module.importStubs("Procedure")}<[${args.join(", ")}], ${result}>`;
    return [...formatJsdoc(procedure.doc), `${module.names.getName(procedure)}: ${type};`];
  });
}

function declareService(module: Module, codecs: Codecs, program: Program, version: Version): Lines[] {
  const start = `export ${module.hasCode ? "" : "declare "}const ${module.names.getName(version)}`;
  const head = module.hasTypes
    ? [`${start}: ${module.importStubs("Service")}<{`, ...indentLines(emitServiceType(module, version)), "}>"]
    : [start];
  const end = head.pop();
  if (!module.hasCode) return [[...formatJsdoc(version.doc), ...head, `${end};`]];

  const anonymousCodecs: Lines[] = [];
  const getCodecName = (type: Type, label: string): string => {
    if (type.kind === "named") return module.names.getCodecName(type.definition);
    const name = module.allocateName(`xdr_${version.name}_${label.replace(".", "_")}`);
    anonymousCodecs.push(...codecs.emitAnonymousCodec(name, type));
    return name;
  };
  const procedures = version.procedures.flatMap((procedure) => emitStubs(module, procedure, getCodecName));
  const members = [
    `name: ${quoteString(version.name)},`,
    `program: ${program.number},`,
    `version: ${version.number},`,
    ...(program.channel === undefined ? [] : [`channel: ${program.channel},`]),
    ...formatBlock("procedures:", procedures, ","),
    // A description contains no backtick, backslash or `$`, so the template literal needs no escaping.
    `description: \`\n${printDescription(program, version)}\`,`,
  ];
  return [
    ...anonymousCodecs,
    [...formatJsdoc(version.doc), ...head, ...formatBlock(`${end} =`, members, ";")],
  ];
}

type CodecNameGetter = (type: Type, label: string) => string;

function createArgumentEmitter(
  module: Module,
  type: Type,
  label: string,
  getCodecName: CodecNameGetter,
): ArgumentCodecEmitter {
  const method = getRuntimeMethod(type);
  const step = quoteString(label);
  if (!method || method.name === "fixedOpaque") {
    const codec = getCodecName(type, label);
    return {
      emitEncode: (side, value) =>
        formatCall(module.importStubs(`${side}_encode_xdr`), "handle", codec, value, step),
      emitDecode: (side) => formatCall(module.importStubs(`${side}_decode_xdr`), "handle", codec, step),
    };
  }
  const { name, sizes } = method;
  // An `opaque<>` is decoded as out-of-line data, so that the caller can supply the output buffer.
  const isOutOfLine = name === "opaque" && sizes[0] === undefined;
  return {
    emitEncode: (side, value) =>
      formatCall(module.importStubs(`${side}_encode_${name}`), "handle", value, ...sizes, step),
    emitDecode: (side) =>
      isOutOfLine
        ? formatCall(module.importStubs(`${side}_decode_ool_data`), "handle", step)
        : formatCall(module.importStubs(`${side}_decode_${name}`), "handle", ...sizes, step),
  };
}

function emitStubs(module: Module, procedure: Procedure, getCodecName: CodecNameGetter): Lines {
  const names = getParameterNames(procedure);
  const createEmitter = (type: Type, name: string): ArgumentCodecEmitter =>
    createArgumentEmitter(module, type, `${procedure.name}.${name}`, getCodecName);
  const args = procedure.parameters.map(({ type }, i) => createEmitter(type, names[i]));
  const result = procedure.result && createEmitter(procedure.result, "result");
  const encodes = args.map((arg, i) => `${arg.emitEncode("icscli", `args[${i}]`)};`);
  const decodes = args.map((arg) => `${arg.emitDecode("icssvr")},`);
  return formatBlock(
    `${module.names.getName(procedure)}:`,
    [
      `number: ${procedure.number},`,
      `arity: ${args.length},`,
      ...(["oneway", "idempotent", "nosignal"] as const).flatMap((flag) =>
        procedure[flag] ? `${flag}: true,` : [],
      ),
      ...(args.length > 0
        ? [
            ...formatBlock("encodeArgs(handle, args)", encodes, ","),
            "decodeArgs: (handle) => [",
            ...indentLines(decodes),
            "],",
          ]
        : ["encodeArgs() {},", "decodeArgs: () => [],"]),
      ...(result
        ? [
            `encodeResult: (handle, result) => ${result.emitEncode("icssvr", "result")},`,
            `decodeResult: (handle) => ${result.emitDecode("icscli")},`,
          ]
        : ["encodeResult() {},", "decodeResult() {},"]),
    ],
    ",",
  );
}
