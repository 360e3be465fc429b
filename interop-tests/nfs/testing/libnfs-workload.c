/* `libnfs-workload EXPORT`: writes files and changes directories through libnfs, on the NFS server at 127.0.0.1. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#include <nfsc/libnfs.h>

#define CHECK(call)                                                                                        \
  if ((call) < 0) {                                                                                        \
    fprintf(stderr, "%s: %s\n", #call, nfs_get_error(nfs));                                                \
    exit(1);                                                                                               \
  }

static struct nfs_context *nfs;

#define MAX_WRITE_BYTES (1024 * 1024)

static void write_file(const char *path, size_t byte_count) {
  char *content = malloc(byte_count);
  struct nfsfh *file;
  for (size_t index = 0; index < byte_count; index++) content[index] = 'a' + index % 23;
  CHECK(nfs_creat(nfs, path, 0644, &file));
  /* libnfs would send a larger write as concurrent calls, whose replies depend on their order. */
  for (size_t offset = 0; offset < byte_count; offset += MAX_WRITE_BYTES) {
    size_t remaining_bytes = byte_count - offset;
    CHECK(nfs_write(nfs, file, remaining_bytes < MAX_WRITE_BYTES ? remaining_bytes : MAX_WRITE_BYTES, content + offset));
  }
  CHECK(nfs_fsync(nfs, file));
  CHECK(nfs_close(nfs, file));
  free(content);
}

int main(int argc, char **argv) {
  nfs = nfs_init_context();
  CHECK(nfs_mount(nfs, "127.0.0.1", argv[1]));
  CHECK(nfs_mkdir(nfs, "/drafts"));
  CHECK(nfs_mkdir(nfs, "/final"));
  write_file("/drafts/large", 1500000);
  write_file("/drafts/small", 100);
  write_file("/drafts/deleted", 10);
  CHECK(nfs_truncate(nfs, "/drafts/small", 30));
  CHECK(nfs_chmod(nfs, "/drafts/small", 0600));
  CHECK(nfs_rename(nfs, "/drafts/large", "/final/large"));
  CHECK(nfs_link(nfs, "/drafts/small", "/final/small"));
  CHECK(nfs_symlink(nfs, "small", "/final/symlink"));
  CHECK(nfs_unlink(nfs, "/drafts/small"));
  CHECK(nfs_unlink(nfs, "/drafts/deleted"));
  CHECK(nfs_rmdir(nfs, "/drafts"));
  nfs_destroy_context(nfs);
  return 0;
}
