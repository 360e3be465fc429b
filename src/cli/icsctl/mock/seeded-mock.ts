import { createHash } from "node:crypto";
import { type Arbitrary, sample, unbiased } from "fast-check";
import type { Schema, Type } from "../../../../idl/schema.ts";
import { mapProcedures } from "../../../ics/client/create-client.ts";
import type { Procedure, Service } from "../../../ics/common/service.ts";
import { snapshotArguments } from "../../../ics/common/snapshot.ts";
import type { Node } from "../../../node.ts";
import { loadServices } from "../schema/load-module.ts";
import { Arbitraries } from "../values/arbitraries.ts";

/** Returns a function that serves `schema` on a node. A result depends only on `seed`, the procedure and its arguments. */
export async function loadSeededMock(schema: Schema, seed: number): Promise<(node: Node) => void> {
  const services = await loadServices(schema);
  const versions = schema.programs.flatMap((program) => program.versions);
  const arbitraries = new Arbitraries(schema);

  function createHandler({ program, version }: Service, procedure: Procedure, resultType: Type | undefined) {
    // Created on first use, so that an `extern` result type fails only its own procedure.
    let results: Arbitrary<unknown> | undefined;
    return async (...args: unknown[]): Promise<unknown> => {
      if (!resultType) return undefined;
      results ??= arbitraries.createTypeArbitrary(resultType);
      const digest = createHash("sha256")
        .update(`${seed} ${program} ${version} ${procedure.number} `)
        .update(snapshotArguments(procedure, args))
        .digest();
      const [result] = await sample(results, {
        seed: digest.readInt32BE(),
        numRuns: 1,
        plugins: [unbiased()],
      });
      return result;
    };
  }

  return (node) => {
    for (const [index, service] of services.entries()) {
      const resultTypes = new Map(versions[index].procedures.map(({ number, result }) => [number, result]));
      node.serve(
        service,
        mapProcedures(service, (_name, procedure) =>
          createHandler(service, procedure, resultTypes.get(procedure.number)),
        ),
      );
    }
  };
}
