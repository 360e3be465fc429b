// The field table of `decode --explain`. This module does no validation: the generated decoder supplies the
// offset of any error, and the generated codecs read each value.
import { isNullable, toListElement } from "../../../../idl/emit/layout.ts";
import { assignSchemaNames, type Names } from "../../../../idl/emit/names.ts";
import { resolveTypedefs, type Struct, type Type, type Union } from "../../../../idl/schema.ts";
import { Reader, within, XdrError } from "../../../../xdr/index.ts";
import { escapeControlCharacters } from "../../../util/text.ts";
import type { NamedType } from "../schema/load-module.ts";

const ROW_BYTES = 16;
const HEX_COLUMNS = 35;
const MAX_VALUE_CHARS = 80;

/** A scalar, length or flag. `read` consumes its bytes and returns the annotation for its table row. */
interface LeafField {
  readonly path: string;
  readValue(): string;
}

/** Yields fields lazily, since a decoded length, flag or discriminant determines the next field. */
type FieldIterator = Generator<LeafField | FieldIterator, void, void>;

class FieldWalker {
  readonly reader = new Reader();
  private readonly namedType: NamedType;
  private readonly names: Names;

  constructor(namedType: NamedType, bytes: Uint8Array) {
    this.namedType = namedType;
    this.names = assignSchemaNames(namedType.schema);
    this.reader.open(
      bytes,
      new DataView(bytes.buffer, bytes.byteOffset, bytes.length),
      0,
      bytes.length,
      true,
    );
  }

  *walkType(declared: Type, path: string): FieldIterator {
    const type = resolveTypedefs(declared);
    const list = toListElement(type);
    const definition = type.kind === "named" ? type.definition : undefined;
    if (list) yield this.walkList(list, path, 0);
    else if (definition?.kind === "union") yield this.walkUnion(definition, path);
    else if (definition?.kind === "struct") {
      yield definition.link ? this.walkList(definition, path, 1) : this.walkStruct(definition, path);
    } else if (type.kind === "array") {
      const length = type.fixed ? type.size : yield* this.walkWord(path, (count) => `(length ${count})`);
      for (let i = 0; i < length; i++) yield this.walkType(type.element, `${path}[${i}]`);
    } else if (type.kind === "optional") {
      if (yield* this.walkWord(path, (flag) => (flag ? "(present)" : "= null"))) {
        yield this.walkType(type.element, isNullable(type.element) ? `${path}.value` : path);
      }
    } else yield* this.walkValue(type, path);
  }

  private *walkStruct({ fields }: Struct, path: string): FieldIterator {
    for (const field of fields) yield this.walkType(field.type, `${path}.${this.names.getName(field)}`);
  }

  private *walkList(element: Struct, path: string, minLength: number): FieldIterator {
    const formatFlag = (flag: number): string => (flag ? "(one more)" : "(end of list)");
    for (let i = 0; i < minLength || (yield* this.walkWord(path, formatFlag)); i++) {
      yield this.walkStruct(element, `${path}[${i}]`);
    }
  }

  private *walkUnion({ discriminant, arms }: Union, path: string): FieldIterator {
    const tag = Number(
      yield* this.walkValue(discriminant.type, `${path}.${this.names.getName(discriminant)}`),
    );
    const arm = arms.find(({ labels }) => labels.length === 0 || labels.some(({ value }) => value === tag));
    if (arm?.field) yield this.walkType(arm.field.type, `${path}.${this.names.getName(arm.field)}`);
  }

  private *walkWord(path: string, formatWord: (word: number) => string): Generator<LeafField, number, void> {
    let word = 0;
    const readValue = (): string => {
      word = this.reader.uint();
      return formatWord(word);
    };
    yield { path, readValue };
    return word;
  }

  private *walkValue(type: Type, path: string): Generator<LeafField, unknown, void> {
    const { xdr, json } = this.namedType.getCodecs(type);
    let value: unknown;
    const readValue = (): string => {
      value = xdr.read(this.reader);
      const text = json.stringify(value);
      return `= ${text.length > MAX_VALUE_CHARS ? `${text.slice(0, MAX_VALUE_CHARS)}…` : text}`;
    };
    yield { path, readValue };
    return value;
  }
}

/** Uses an explicit stack, so that deeply nested values cannot overflow the call stack. */
function* flattenFields(root: FieldIterator): Generator<LeafField> {
  for (const stack = [root]; stack.length > 0;) {
    const { done, value } = stack[stack.length - 1].next();
    if (done) stack.pop();
    else if ("path" in value) yield value;
    else stack.push(value);
  }
}

function findDecodeError({ xdr }: NamedType, bytes: Uint8Array): XdrError | undefined {
  try {
    xdr.decode(bytes);
    return undefined;
  } catch (error) {
    if (error instanceof XdrError) return error;
    throw error;
  }
}

function formatRow(offset: number | string, hex: string, note: string): string {
  return `${`${String(offset).padStart(8)}  ${hex.padEnd(HEX_COLUMNS)}  ${escapeControlCharacters(note)}`.trimEnd()}\n`;
}

function* formatRows(bytes: Uint8Array, start: number, end: number, note: string): Generator<string> {
  for (let offset = start; offset === start || offset < end; offset += ROW_BYTES) {
    const hex = bytes.subarray(offset, Math.min(offset + ROW_BYTES, end)).toHex();
    yield formatRow(offset, hex.replace(/.{8}(?!$)/g, "$& "), offset === start ? note : "");
  }
}

/**
 * Yields table rows of offset, bytes and field. For invalid `bytes`, yields an error row and throws the
 * `XdrError`.
 */
export function* explainBytes(namedType: NamedType, bytes: Uint8Array): Generator<string> {
  let decodeError = findDecodeError(namedType, bytes);
  const fields = new FieldWalker(namedType, bytes);
  const { reader } = fields;
  yield formatRow("offset", "bytes", "field");
  let printedBytes = 0;
  for (const { path, readValue } of flattenFields(fields.walkType(namedType.type, namedType.xdr.name))) {
    if (decodeError && printedBytes >= decodeError.offset) break;
    try {
      const annotation = readValue();
      yield* formatRows(bytes, printedBytes, reader.pos, `${path} ${annotation}`);
      printedBytes = reader.pos;
    } catch (error) {
      if (!(error instanceof XdrError)) throw error;
      decodeError = within(error, path) as XdrError;
      break;
    }
  }
  if (!decodeError) return;
  const end = Math.min(
    decodeError.offset + ROW_BYTES - ((decodeError.offset - printedBytes) % ROW_BYTES),
    bytes.length,
  );
  yield* formatRows(bytes, printedBytes, end, `!! ${decodeError.path}: ${decodeError.reason}`);
  throw decodeError;
}
