program SHOUT_PROG {
  version SHOUT_V1 {
    string SHOUT(string text) = 1;
  } = 1;
} = 0x20000002;
