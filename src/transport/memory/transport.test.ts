import { testConformance } from "../../testing/conformance.ts";
import { createMemoryAddress } from "../../testing/nodes.ts";

testConformance("memory://", { listen: createMemoryAddress, ics: true });
