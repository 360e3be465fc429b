/** The encodings of memory.x's containers, built as bytes: their decoded values would not fit in the test's heap. */
import { type Codec, Reader } from "ics-rpc/xdr";
import { encodeWords } from "../../second-peer/testing/peer.ts";
import * as types from "./memory.gen.ts";

export interface Container {
  readonly name: string;
  readonly procedure: keyof typeof types.MEMORY_V1.procedures;
  readonly codec: Codec<unknown>;
  readonly element: Buffer;
}

const TREE_BRANCH = encodeWords(...Array(100).fill(1), 0);

export const CONTAINERS: Container[] = [
  {
    name: "empty opaques",
    procedure: "COUNT_OPAQUES",
    codec: types.xdr_opaque_array,
    element: encodeWords(0),
  },
  {
    name: "short strings",
    procedure: "COUNT_STRINGS",
    codec: types.xdr_string_array,
    element: encodeWords(4, 0x6162_c480),
  },
  { name: "empty arrays", procedure: "COUNT_ARRAYS", codec: types.xdr_array_array, element: encodeWords(0) },
  {
    name: "nested structs",
    procedure: "COUNT_STRUCTS",
    codec: types.xdr_struct_array,
    element: encodeWords(0),
  },
  { name: "void unions", procedure: "COUNT_UNIONS", codec: types.xdr_union_array, element: encodeWords(0) },
  {
    name: "optionals",
    procedure: "COUNT_OPTIONALS",
    codec: types.xdr_optional_array,
    element: encodeWords(1, 0),
  },
  { name: "a linked list", procedure: "COUNT_LINKS", codec: types.xdr_linked_list, element: encodeWords(1) },
  { name: "a recursive tree", procedure: "COUNT_CHILDREN", codec: types.xdr_tree, element: TREE_BRANCH },
];

export function encodeContainer({ procedure, element }: Container, elementCount: number): Buffer {
  const elements = Buffer.alloc(elementCount * element.length, element);
  return Buffer.concat(
    procedure === "COUNT_LINKS" ? [elements, encodeWords(0)] : [encodeWords(elementCount), elements],
  );
}

/** The heap that the decoder charges for each element. */
export function getElementHeapBytes(container: Container): number {
  const sampleCount = 1000;
  const bytes = encodeContainer(container, sampleCount);
  const reader = new Reader();
  reader.open(bytes, new DataView(bytes.buffer, bytes.byteOffset, bytes.length), 0, bytes.length, false);
  reader.value(container.codec);
  return reader.heapBytes / sampleCount;
}
