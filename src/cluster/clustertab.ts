import { checkNodeId } from "../ics/client/remote-table.ts";
import type { Member } from "../ics/common/events.ts";
import { readBoundedFile } from "../util/read-file.ts";
import { escapeControlCharacters, getErrorMessage } from "../util/text.ts";
import type { Membership } from "./membership.ts";

const MAX_NODE_COUNT = 65_536;
const MAX_FILE_BYTES = 32 * 2 ** 20;

/** Schemes and hosts are case-insensitive. Paths, memory names and IPv6 zone names are not. */
function normalizeAddress(text: string): string {
  const [, scheme = "ics", rest] = /^(?:(\w+):\/\/)?(.*)$/.exec(text) as string[];
  const hasHost = /^(ics|tcp|tls|udp)$/i.test(scheme);
  return `${scheme.toLowerCase()}://${hasHost ? rest.replace(/^[^%]*/, (host) => host.toLowerCase()) : rest}`;
}

function parseLine(fields: readonly string[], checkAddress: (address: string) => void): Member {
  const [number, addressText] = fields;
  if (fields.length !== 2 || !/^\d+$/.test(number)) {
    throw new Error("expected a node number and an address, as in '1 ics://10.0.0.1:7001'");
  }
  const address = normalizeAddress(addressText);
  checkAddress(address);
  return { id: checkNodeId(Number(number)), address };
}

/** Parses lines of `NUMBER ADDRESS`, with `#` comments. `checkAddress` throws for an invalid address. */
export function parseClustertab(
  text: string,
  path: string,
  checkAddress: (address: string) => void,
): Member[] {
  if (text.includes("\0"))
    throw new Error(`${path}: the file is not UTF-8 text; if it is UTF-16, save it as UTF-8`);
  const members: Member[] = [];
  const firstLines = new Map<string, number>();
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const fields = line.replace(/#.*/s, "").match(/\S+/g);
    if (!fields) continue;
    try {
      const member = parseLine(fields, checkAddress);
      for (const name of [`node ${member.id}`, member.address]) {
        if (firstLines.has(name)) throw new Error(`${name} is already on line ${firstLines.get(name)}`);
        firstLines.set(name, index + 1);
      }
      if (members.push(member) > MAX_NODE_COUNT)
        throw new Error(`the clustertab lists more than ${MAX_NODE_COUNT} nodes`);
    } catch (error) {
      throw new Error(`${path}:${index + 1}: ${escapeControlCharacters(getErrorMessage(error))}`);
    }
  }
  if (members.length === 0) throw new Error(`${path}: the clustertab lists no node`);
  return members;
}

/** Loads a static membership from the file at `path`. Heartbeats determine which members are reachable. */
export async function loadClustertabMembership(
  path: string,
  id: number | undefined,
  checkAddress: (address: string) => void,
): Promise<Membership> {
  const text = (await readBoundedFile(path, MAX_FILE_BYTES)).toString();
  const members = parseClustertab(text, path, checkAddress).sort((left, right) => left.id - right.id);
  const self = members.find((member) => member.id === id);
  if (id !== undefined && !self) throw new Error(`${path}: the clustertab does not list node ${id}`);
  return {
    defaultAddress: self?.address,
    join: async (node) => node.applyView({ number: 0, members }),
    leave: async () => {},
  };
}
