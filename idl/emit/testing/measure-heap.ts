// Run with --expose-gc. Prints, for each shape, the estimated and the retained size of its decoded value.
import { Reader } from "../../../xdr/index.ts";
import { compileModule } from "./compile.ts";
import { SHAPES, SOURCE } from "./heap-shapes.ts";

const INPUT_BYTES = 400_000;

/** Excludes the native overhead of each `ArrayBuffer`, which the estimate also excludes. */
function getUsedBytes(): number {
  gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

function decodeValue(codec, input: Uint8Array) {
  const reader = new Reader();
  reader.open(input, new DataView(input.buffer), 0, input.length, false);
  return { value: reader.value(codec), heapBytes: reader.heapBytes };
}

const retained = [];
function retainValue(codec, input: Uint8Array): number {
  const { value, heapBytes } = decodeValue(codec, input);
  retained.push(value);
  return heapBytes;
}

const module = await compileModule(SOURCE);
const rows = SHAPES.map(([name, , element], index) => {
  const codec = module[`xdr_t${index}`];
  const length = Math.ceil(INPUT_BYTES / (codec.encode([element]).length - 4));
  const input = codec.encode(new Array(length).fill(element));
  const estimatedBytes = retainValue(codec, input);
  getUsedBytes();
  // Measures the bytes freed by releasing the value, which excludes code compiled during decoding.
  const usedBytes = getUsedBytes();
  retained.length = 0;
  getUsedBytes();
  return { name, estimatedBytes, retainedBytes: usedBytes - getUsedBytes() };
});
console.log(JSON.stringify(rows));
