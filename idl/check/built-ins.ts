import {
  BUILT_IN_LOCATION,
  type Declared,
  type Field,
  type Struct,
  type Type,
  UNBOUNDED,
} from "../schema.ts";

const createIntType = (bits: 8 | 16 | 32, signed: boolean | "either"): Type => ({
  kind: "int",
  bits,
  signed,
});
const createOpaqueType = (size: number): Type => ({ kind: "opaque", fixed: false, size });
const unsigned = createIntType(32, false);

const SCALARS: [Type, names: string][] = [
  [createIntType(8, "either"), "char"],
  [createIntType(8, true), "signed char,int8_t"],
  [createIntType(8, false), "unsigned char,uint8_t,u_int8_t,u_char,uchar_t,uchar"],
  [createIntType(16, true), "short,int16_t"],
  [createIntType(16, false), "unsigned short,uint16_t,u_int16_t,u_short,ushort_t,ushort"],
  [createIntType(32, true), "int,long,int32_t,int32,enum_t,auth_flavor"],
  [unsigned, "unsigned int,unsigned long,uint32_t,u_int32_t,u_int,u_long,uint_t,ulong_t"],
  [unsigned, "uint32,uint,ulong,uid_t,gid_t"],
  [unsigned, "rpcprog_t,rpcvers_t,rpcproc_t,rpcprot_t,rpcport_t"],
  [{ kind: "hyper", signed: true }, "hyper,int64_t,int64,quad_t,longlong_t"],
  [
    { kind: "hyper", signed: false },
    "unsigned hyper,uint64_t,uint64,u_int64_t,u_quad_t,u_hyper,u_longlong_t",
  ],
  [{ kind: "bool" }, "bool,bool_t"],
  [{ kind: "float" }, "float"],
  [{ kind: "double" }, "double"],
  [{ kind: "quadruple" }, "quadruple"],
  [createOpaqueType(1024), "netobj"],
  [{ kind: "opaque", fixed: true, size: 8 }, "des_block"],
];

/** Built-in types that need no definition in the schema. */
export const BUILT_IN_TYPES: ReadonlyMap<string, Type> = new Map(
  SCALARS.flatMap(([type, names]) => names.split(",").map((name) => [name, type] as const)),
);

function createStructEntry(
  name: string,
  doc: string,
  members: Record<string, Type | Omit<Field, keyof Declared>>,
): [string, Struct] {
  const location = BUILT_IN_LOCATION;
  const fields = Object.entries(members).map(
    ([name, member]): Field => ({ name, location, ...("kind" in member ? { type: member } : member) }),
  );
  return [name, { kind: "struct", name, location, doc, fields }];
}

/** Built-in structs, which are added to the schema on first use. */
export const BUILT_IN_STRUCTS: ReadonlyMap<string, Struct> = new Map([
  createStructEntry("netbuf", "A transport address.", {
    maxlen: unsigned,
    buf: { type: createOpaqueType(UNBOUNDED), isBoundedByPrevious: true },
  }),
  createStructEntry("opaque_auth", "A credential or a verifier of ONC RPC.", {
    flavor: createIntType(32, true),
    body: createOpaqueType(400),
  }),
  ...["authsys_parms", "authunix_parms"].map((name) =>
    createStructEntry(name, "The AUTH_SYS credential.", {
      stamp: unsigned,
      machinename: { kind: "string", size: 255 },
      uid: unsigned,
      gid: unsigned,
      gids: { kind: "array", element: unsigned, fixed: false, size: 16 },
    }),
  ),
]);

/** Constants that the C headers of ONC RPC define. */
export const BUILT_IN_VALUES: ReadonlyMap<string, bigint> = new Map(
  Object.entries({
    FALSE: 0n,
    TRUE: 1n,
    false: 0n,
    true: 1n,
    MAXNETNAMELEN: 255n,
    MAX_NETOBJ_SZ: 1024n,
    MAX_AUTH_BYTES: 400n,
    MAX_MACHINE_NAME: 255n,
    NGRPS: 16n,
    NULLPROC: 0n,
    AUTH_NONE: 0n,
    AUTH_NULL: 0n,
    AUTH_SYS: 1n,
    AUTH_UNIX: 1n,
    AUTH_SHORT: 2n,
    AUTH_DH: 3n,
    AUTH_DES: 3n,
    RPCSEC_GSS: 6n,
  }),
);
