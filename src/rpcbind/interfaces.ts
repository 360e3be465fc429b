/** Address queries on this machine's network interfaces. */
import { BlockList, isIPv6 } from "node:net";
import type { NetworkInterfaceInfo } from "node:os";
import { isLoopback } from "../transport/address.ts";
import { loadOs } from "../util/builtins.ts";

function getExternalInterfaces(family: "IPv4" | "IPv6"): NetworkInterfaceInfo[] {
  return Object.values(loadOs().networkInterfaces())
    .flatMap((addresses) => addresses ?? [])
    .filter((each) => each.family === family && !each.internal);
}

/** Returns the local address that `peer` is most likely able to reach, preferring one in the same subnet. */
export function findLocalAddress(peer: string): string | undefined {
  if (isLoopback(peer)) return isIPv6(peer) ? "::1" : "127.0.0.1";
  const family = isIPv6(peer) ? "ipv6" : "ipv4";
  const candidates = getExternalInterfaces(isIPv6(peer) ? "IPv6" : "IPv4");
  const sameSubnet = candidates.find(({ address, cidr }) => {
    const subnet = new BlockList();
    if (cidr) subnet.addSubnet(address, Number(cidr.split("/")[1]), family);
    return subnet.check(peer, family);
  });
  return (sameSubnet ?? candidates.find(({ scopeid }) => !scopeid))?.address;
}

/** The broadcast address of each IPv4 network that this machine is on. */
export function getBroadcastAddresses(): string[] {
  const addresses = getExternalInterfaces("IPv4").map(({ address, netmask }) => {
    const mask = netmask.split(".").map(Number);
    return address
      .split(".")
      .map((byte, index) => Number(byte) | (~mask[index] & 0xff))
      .join(".");
  });
  return [...new Set(addresses)];
}
