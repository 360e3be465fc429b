/* One fixed NFSv4.0 COMPOUND: two operations, of which only the second has an argument. */
struct lookup_request {
  string tag<>;
  unsigned int minor_version;
  unsigned int operation_count;
  unsigned int first_operation;
  unsigned int second_operation;
  string name<>;
};

program NFS_PROG {
  version NFS_V4 {
    /* The result is the first word of the reply, its nfsstat4. */
    unsigned int COMPOUND(lookup_request) = 1;
  } = 4;
} = 100003;
