/** A pcap record or a pcapng block that is decoded. A longer one is reported as corrupt. */
export const MAX_RECORD_BYTES = 16 * 2 ** 20;
/** Interfaces in one pcapng section. */
export const MAX_INTERFACES = 65_536;
/** Open TCP connections, and separately UDP port pairs. The least recently used one is evicted. */
export const MAX_FLOWS = 65_536;
/** Closed TCP connections, which are kept so that a late retransmission is not taken for a new stream. */
export const MAX_CLOSED_CONNECTIONS = 16_384;
/** Out-of-order TCP segments in one direction. Above this, its first missing range becomes a gap. */
export const MAX_QUEUED_SEGMENTS = 16_384;
/** Out-of-order TCP bytes in all connections. Above this, the oldest queue's missing ranges become gaps. */
export const MAX_QUEUED_BYTES = 64 * 2 ** 20;
/**
 * An incomplete IP datagram is discarded once this many newer ones have begun. That bounds the table, and also
 * prevents a mix of two datagrams when the 16-bit identification wraps around.
 */
export const MAX_FRAGMENTED_DATAGRAMS = 1024;
export const MAX_FRAGMENTS_PER_DATAGRAM = 1024;
/** The reassembly timeout of RFC 8200, section 4.5, in capture time. */
export const FRAGMENT_TIMEOUT_US = 60_000_000;
