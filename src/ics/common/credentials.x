/* The body of an AUTH_SYS credential (RFC 5531, appendix A). ICS carries it in the same form. */
struct sys_credential {
  unsigned int stamp;
  string machinename<255>;
  unsigned int uid;
  unsigned int gid;
  unsigned int gids<16>;
};
