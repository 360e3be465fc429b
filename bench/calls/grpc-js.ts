// Unary calls on one channel. The XDR codec replaces protobuf, and large buffers are sent without serialization.
import { execFileSync } from "node:child_process";
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { xdr_attr } from "./bench.gen.js";
import type { Job } from "./rows.ts";
import { ATTR, BLOB, checkGet, checkPut, checkTouch, touchAttr } from "./service.ts";
import { createTrial, type Trial } from "./trial.ts";

interface Serializer<T> {
  encode(value: T): Buffer;
  decode(bytes: Buffer): T;
}

const blob: Serializer<Uint8Array> = {
  encode: (bytes) => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length),
  decode: (bytes) => bytes,
};
const attr: Serializer<typeof ATTR> = {
  encode: (value) => blob.encode(xdr_attr.encode(value)),
  decode: (bytes) => xdr_attr.decode(bytes),
};
const count: Serializer<number> = {
  encode: (value) => blob.encode(new Uint8Array(Uint32Array.of(value).buffer)),
  decode: (bytes) => bytes.readUInt32LE(),
};

const SELF_SIGN_ARGUMENTS =
  "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench -keyout -";

/** grpc-js has no pre-shared keys, so with TLS the returned address is followed by a base64 certificate. */
export async function startServer({ secret }: Job): Promise<string> {
  const server = new grpc.Server();
  const registerMethod = <In, Out>(
    path: string,
    input: Serializer<In>,
    output: Serializer<Out>,
    handleRequest: (value: In) => Out,
  ): void => {
    const handleCall: grpc.handleUnaryCall<In, Out> = ({ request }, reply) =>
      reply(null, handleRequest(request));
    server.register(path, handleCall, output.encode, input.decode, "unary");
  };
  registerMethod("/bench/touch", attr, attr, touchAttr);
  registerMethod("/bench/put", blob, count, (bytes) => bytes.length);
  registerMethod("/bench/get", count, blob, (length) => BLOB.subarray(0, length));
  const pem = secret ? execFileSync("openssl", SELF_SIGN_ARGUMENTS.split(" "), { stdio: "pipe" }) : undefined;
  const credentials = pem
    ? grpc.ServerCredentials.createSsl(null, [{ private_key: pem, cert_chain: pem }])
    : grpc.ServerCredentials.createInsecure();
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", credentials);
  return `127.0.0.1:${port} ${pem?.subarray(pem.indexOf("-----BEGIN CERT")).toString("base64") ?? ""}`;
}

export async function connectClient(job: Job, [address]: string[]): Promise<Trial> {
  const [target, certificate] = address.split(" ");
  const client = new grpc.Client(
    target,
    certificate
      ? grpc.credentials.createSsl(Buffer.from(certificate, "base64"))
      : grpc.credentials.createInsecure(),
    { "grpc.ssl_target_name_override": "bench", "grpc.enable_http_proxy": 0 },
  );
  const callMethod = <In, Out>(
    path: string,
    input: Serializer<In>,
    output: Serializer<Out>,
    value: In,
  ): Promise<Out> =>
    new Promise((resolve, reject) =>
      client.makeUnaryRequest(path, input.encode, output.decode, value, (error, result) =>
        error ? reject(error) : resolve(result as Out),
      ),
    );
  const trials: Record<string, Trial> = {
    call: createTrial(job, () => callMethod("/bench/touch", attr, attr, ATTR), checkTouch),
    put: createTrial(job, () => callMethod("/bench/put", blob, count, BLOB), checkPut),
    get: createTrial(job, () => callMethod("/bench/get", count, blob, BLOB.length), checkGet),
  };
  return trials[job.workload];
}
