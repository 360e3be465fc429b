import type { Type, TypeDefinition } from "../schema.ts";
import { toNamedType } from "./layout.ts";
import type { Module } from "./module.ts";
import { emitReadRoutine } from "./read.ts";
import { getSubject, type Routine, Routines } from "./routines.ts";
import { formatCall, type Lines, quoteString } from "./text.ts";
import { emitType } from "./types.ts";
import { emitWriteRoutine } from "./write.ts";

/**
 * Emits XDR codecs. Each method returns the codec's declaration, followed by the required routines not yet
 * emitted.
 */
export class Codecs {
  private readonly module: Module;
  private readonly routines: Routines;

  constructor(module: Module) {
    this.module = module;
    this.routines = new Routines(module);
  }

  /** Emits the exported codec of `definition`. */
  emitExportedCodec(definition: TypeDefinition): Lines[] {
    const { module, routines } = this;
    const name = module.names.getCodecName(definition);
    const type = toNamedType(definition);
    if (definition.kind === "extern") {
      return [[`export { ${module.importName(definition.module, `xdr_${definition.name}`, false, name)} };`]];
    }
    if (!module.hasCode) return [[`export declare const ${name}${this.emitAnnotation(type)};`]];
    const ownRoutine =
      definition.kind === "struct"
        ? routines.getRoutine({ kind: "struct", struct: definition })
        : definition.kind === "union" && routines.getRoutine({ kind: "union", union: definition });
    return [
      [`export ${this.emitDeclaration(name, definition.name, type)}`],
      ...(ownRoutine ? this.emitRoutines(ownRoutine) : []),
      ...routines.emitPending((routine) => this.emitRoutines(routine)),
    ];
  }

  /** Emits a module-private codec called `name` for an anonymous `type`. */
  emitAnonymousCodec(name: string, type: Type): Lines[] {
    return [
      [this.emitDeclaration(name, name, type)],
      ...this.routines.emitPending((routine) => this.emitRoutines(routine)),
    ];
  }

  private emitAnnotation(type: Type): string {
    return this.module.emitIfTyped(`: ${this.module.importXdr("Codec")}<${emitType(this.module, type)}>`);
  }

  private emitDeclaration(name: string, codecName: string, type: Type): string {
    const { write, read } = this.routines.getRoutine(getSubject(type));
    const heapBytes = this.module.layout.heapCosts.getValueBytes(type);
    const codec = formatCall(
      this.module.importXdr("defineCodec"),
      quoteString(codecName),
      write,
      read,
      heapBytes,
    );
    return `const ${name}${this.emitAnnotation(type)} = /* @__PURE__ */ ${codec};`;
  }

  private emitRoutines(routine: Routine): Lines[] {
    return [emitWriteRoutine(this.routines, routine), emitReadRoutine(this.routines, routine)];
  }
}
