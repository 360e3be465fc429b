import { describeInNamespace, RPCBIND } from "../testing/namespace.ts";
import { testRegistration } from "./testing/hosts.ts";

describeInNamespace(RPCBIND, "binding through the real rpcbind", () => testRegistration("the real rpcbind"));
