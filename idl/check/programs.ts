import { type Diagnostics, formatLocation } from "../diagnostics.ts";
import type { Numbered, ProcedureNode, ProgramNode, VersionNode } from "../parse/syntax.ts";
import type { Parameter, Procedure, Program, Version } from "../schema.ts";
import {
  createDuplicateCheck,
  type Draft,
  isSameSyntax,
  type Scope,
  SymbolTable,
  toDeclaration,
  UniqueNames,
} from "./names.ts";
import type { Types } from "./types.ts";
import type { Values } from "./values.ts";

/** A program and its `program` blocks. A later block with the same name adds versions. */
interface ProgramSymbol {
  readonly blocks: ProgramNode[];
  readonly scope: Scope;
  readonly program: Draft<Program>;
}

/** Collects `program` blocks, and builds the schema's programs from them. */
export class Programs {
  readonly table = new SymbolTable<ProgramSymbol>();
  private readonly symbols: ProgramSymbol[] = [];
  private readonly types: Types;
  private readonly values: Values;
  private readonly diagnostics: Diagnostics;

  constructor(types: Types, values: Values, diagnostics: Diagnostics) {
    this.types = types;
    this.values = values;
    this.diagnostics = diagnostics;
  }

  declareProgram(node: ProgramNode, scope: Scope): void {
    const [known] = this.table.findInScope(scope, node.name.text) ?? [];
    if (known && isSameSyntax(known.blocks[0], node)) return;
    if (known) known.blocks.push(node);
    else {
      const symbol = { blocks: [node], scope, program: { ...toDeclaration(node), number: 0, versions: [] } };
      this.table.add(scope, node.name.text, symbol);
      this.symbols.push(symbol);
    }
    this.values.declareNumber(node, scope);
    for (const version of node.versions) {
      this.values.declareNumber(version, scope);
      for (const procedure of version.procedures) {
        this.values.declareNumber(procedure, scope);
        const parent = { name: procedure.name.text };
        if (procedure.result) this.types.declareInline(procedure.result, parent, "result", scope);
        procedure.parameters.forEach((parameter, index) => {
          this.types.declareInline(parameter, parent, parameter.name?.text ?? `arg${index + 1}`, scope);
        });
      }
    }
  }

  /** Evaluates numbers, resolves types and assigns final names for all declared programs. */
  buildPrograms(): Program[] {
    for (const { blocks, scope, program } of this.symbols) {
      const [first] = blocks;
      const number = this.evaluateNumber(first, "program", scope);
      for (const block of blocks.slice(1)) {
        if (this.evaluateNumber(block, "program", scope) === number) continue;
        const hint = `the first definition is at ${formatLocation(first.name)}`;
        this.diagnostics.report(
          block.name,
          `program '${program.name}' is redefined with a different number`,
          hint,
        );
      }
      program.number = number ?? 0;
      const nodes = blocks.flatMap(({ versions }) => versions);
      program.versions = this.buildSiblings(nodes, "version", scope, (node) =>
        this.buildVersion(node, scope),
      );
    }
    const programs = this.symbols.map(({ program }) => program);
    new UniqueNames().assignNames(this.symbols.map(({ program, scope }) => [program, scope]));
    new UniqueNames().assignNames(
      programs.flatMap(({ name, versions }) => versions.map((version) => [version, [name]] as const)),
    );
    return programs;
  }

  /**
   * Builds the versions of a program or the procedures of a version, and reports duplicate names and numbers.
   */
  private buildSiblings<N extends Numbered, T>(
    nodes: readonly N[],
    kind: string,
    scope: Scope,
    buildNode: (node: N) => T,
  ): (T & { number: number })[] {
    const isNew = createDuplicateCheck(this.diagnostics);
    return nodes.map((node) => {
      const number = this.evaluateNumber(node, kind, scope);
      if (isNew(`${kind} '${node.name.text}'`, node.name) && number !== undefined) {
        isNew(`${kind} number ${number}`, node.number[0]);
      }
      return { ...buildNode(node), number: number ?? 0 };
    });
  }

  private evaluateNumber(node: Numbered, kind: string, scope: Scope): number | undefined {
    return this.values.evaluateInteger(node.number, { scope }, `a ${kind} number`, [0, 0xffff_ffff]);
  }

  private buildVersion(node: VersionNode, scope: Scope): Omit<Version, "number"> {
    const procedures = this.buildSiblings(node.procedures, "procedure", scope, (each) =>
      this.buildProcedure(each, scope),
    );
    return { ...toDeclaration(node), procedures };
  }

  private buildProcedure(node: ProcedureNode, scope: Scope): Omit<Procedure, "number"> {
    const isNew = createDuplicateCheck(this.diagnostics);
    const parameters = node.parameters.map((parameter): Parameter => {
      const { name, shape } = parameter;
      // rpcgen always passes a single argument by address, and encodes no presence flag for its `*`.
      const isByAddress = shape === "optional" && node.parameters.length === 1;
      const type = this.types.resolveType(isByAddress ? { ...parameter, shape: "plain" } : parameter, scope);
      if (name) isNew(`parameter '${name.text}'`, name);
      return name ? { name: name.text, type } : { type };
    });
    const result = node.result && { result: this.types.resolveType(node.result, scope) };
    return {
      ...toDeclaration(node),
      parameters,
      ...result,
      oneway: false,
      idempotent: false,
      nosignal: false,
    };
  }
}
