/* The binding protocols of RFC 1833. Procedures that are neither called nor served here are left out. */

const PMAP_PORT = 111;
const PMAP_TCP = 6;
const PMAP_UDP = 17;

/* An entry as version 2 has it: a port on IPv4. */
struct pmap {
  unsigned int prog;
  unsigned int vers;
  unsigned int prot;
  unsigned int port;
};

struct pmaplist {
  pmap map;
  pmaplist *next;
};

typedef pmaplist *pmaplist_ptr;

/* An entry as versions 3 and 4 have it. */
struct rpcb {
  unsigned int r_prog;
  unsigned int r_vers;
  string r_netid<>;
  string r_addr<>;
  string r_owner<>;
};

struct rpcblist {
  rpcb map;
  rpcblist *next;
};

typedef rpcblist *rpcblist_ptr;

const NC_TPI_CLTS = 1;
const NC_TPI_COTS_ORD = 3;

/* An address, with its transport as /etc/netconfig describes it. */
struct rpcb_entry {
  string r_maddr<>;
  string r_nc_netid<>;
  unsigned int r_nc_semantics;
  string r_nc_protofmly<>;
  string r_nc_proto<>;
};

struct rpcb_entry_list {
  rpcb_entry map;
  rpcb_entry_list *next;
};

typedef rpcb_entry_list *rpcb_entry_list_ptr;

typedef string uaddr<>;

/* Procedure 5 asks for a call to be relayed. It is declared only to be ignored, so its types are left out. */
program RPCBPROG {
  version PMAP_V2 {
    bool PMAP_SET(pmap) = 1;
    bool PMAP_UNSET(pmap) = 2;
    unsigned int PMAP_GETPORT(pmap) = 3;
    pmaplist_ptr PMAP_DUMP(void) = 4;
    void CALLIT(void) = 5;
  } = 2;

  version RPCB_V3 {
    bool SET(rpcb) = 1;
    bool UNSET(rpcb) = 2;
    uaddr GETADDR(rpcb) = 3;
    rpcblist_ptr DUMP(void) = 4;
    void CALLIT(void) = 5;
    unsigned int GETTIME(void) = 6;
  } = 3;

  version RPCB_V4 {
    bool SET(rpcb) = 1;
    bool UNSET(rpcb) = 2;
    uaddr GETADDR(rpcb) = 3;
    rpcblist_ptr DUMP(void) = 4;
    void CALLIT(void) = 5;
    unsigned int GETTIME(void) = 6;
    uaddr GETVERSADDR(rpcb) = 9;
    rpcb_entry_list_ptr GETADDRLIST(rpcb) = 11;
  } = 4;
} = 100000;
