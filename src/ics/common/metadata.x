/* The metadata of an ICS call. */
const MAX_METADATA_ENTRIES = 128;

struct metadata_entry {
  string key<>;
  string value<>;
};

typedef metadata_entry metadata_entries<MAX_METADATA_ENTRIES>;
