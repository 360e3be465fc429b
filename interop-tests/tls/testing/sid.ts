/** Runs the peers of a Debian sid root directory, in a namespace. The directory is not modified. */
import { createTempDirectory } from "../../nfs/testing/processes.ts";
import { describeInNamespace, Namespace } from "../../testing/namespace.ts";
import { describeIf } from "../../testing/peers.ts";

const ROOT = "/run/sid";
/** The host's address on the guest's network, and its name there. */
export const [HOST_IP, HOST_NAME] = ["10.99.0.1", "nfs.test"];

/** `dpkg -x` runs no installation script, so this adds the links and files that those would. */
const SET_UP_ROOT = `set -e
  mkdir /run/upper /run/work ${ROOT}
  mount -t overlay overlay -o "lowerdir=$1,upperdir=/run/upper,workdir=/run/work" ${ROOT}
  cd ${ROOT}
  for name in lib lib64 bin sbin; do ln -sfn usr/$name $name; done
  mkdir -p proc sys dev mnt scratch test run/ganesha var/lib/nfs/ganesha usr/lib/modules
  for version in $(ls usr/lib/uml/modules); do ln -sfn ../uml/modules/$version usr/lib/modules/$version; done
  ln -sfn /proc/self/mounts etc/mtab
  echo root:x:0:0::/:/bin/sh > etc/passwd
  echo root:x:0: > etc/group
  printf '127.0.0.1 localhost\\n${HOST_IP} ${HOST_NAME}\\n' > etc/hosts
  cp /etc/protocols /etc/services etc
  mount -t proc proc proc
  mount --rbind /dev dev
  mount -t tmpfs tmpfs scratch
  mount --bind "$2" test`;

export function describeWithSid(name: string, body: () => void): void {
  if (process.env.ICS_SID_ROOT)
    describeInNamespace({ openssl: "openssl", "/etc/protocols": "netbase" }, name, body);
  else describeIf(false, "set ICS_SID_ROOT to a Debian sid root directory (see docs/tls.md)", name, body);
}

/** Starts ganesha on port 2049. It exports `directory`, which has `files` and the PEM files, and is `/test` in the root. */
export async function startSidGanesha(credentials, transportSecurity: "none" | "tls" | "mtls", files = {}) {
  const directory = createTempDirectory({
    ...files,
    ...credentials,
    conf: `
      NFS_CORE_PARAM {
        Protocols = 4; Enable_UDP = false; Enable_RQUOTA = false; Enable_NLM = false; Allow_Set_Io_Flusher_Fail = true;
      }
      GRPC { Grpc_Enable = false; }
      NFSv4 { Graceless = true; }
      NFS_KRB5 { Active_krb5 = false; }
      TLS_CONFIG {
        Enable_TLS = ${transportSecurity !== "none"}; Enable_KTLS = false;
        TLS_CA_File = /test/ca; TLS_Cert_File = /test/cert; TLS_Key_File = /test/key;
      }
      EXPORT {
        Export_Id = 1; Path = /test; Pseudo = /x; Protocols = 4; Access_Type = RW; Squash = None; SecType = sys;
        ${transportSecurity === "none" ? "" : `XprtSec = ${transportSecurity};`}
        FSAL { Name = VFS; }
      }`,
  });
  const host = await Namespace.create();
  await host.runChecked(["sh", "-c", SET_UP_ROOT, "sh", process.env.ICS_SID_ROOT as string, directory]);
  host.spawn(
    `env LD_LIBRARY_PATH=/usr/lib/ganesha chroot ${ROOT} ganesha.nfsd -F -f /test/conf -L /scratch/log -p /scratch/pid`.split(
      " ",
    ),
  );
  await host.retryUntilSuccess(["grep", "SERVER INITIALIZED", `${ROOT}/scratch/log`]);
  return { host, directory };
}

/** Boots user-mode Linux with `tlshd`, runs `commands` in its shell, and returns its console output. */
export async function runLinuxGuest(
  host: Namespace,
  tlshdSettings: string[],
  commands: string,
): Promise<string> {
  const init = `#!/bin/busybox sh
    busybox mount -t proc proc /proc; busybox mount -t sysfs sysfs /sys; busybox mount -t tmpfs tmpfs /run
    busybox ip link set lo up; busybox ip address add 10.99.0.2/24 dev vec0; busybox ip link set vec0 up
    modprobe -a tls nfsv4
    tlshd -s &
    busybox sleep 1
    ${commands}
    busybox poweroff -f`;
  const config = ["[authenticate.client]", ...tlshdSettings].join("\n");
  await host.run(["sh", "-c", `cat > ${ROOT}/etc/tlshd/config`], `${config}\n`);
  await host.run(["sh", "-c", `cat > ${ROOT}/init && chmod +x ${ROOT}/init`], `${init}\n`);
  // The guest's driver drops frames that segmentation offload has left unsplit.
  await host.runChecked([
    "sh",
    "-c",
    `ip tuntap add tap0 mode tap && ip address add ${HOST_IP}/24 dev tap0 && ip link set tap0 gso_max_segs 1 up`,
  ]);
  const kernelFlags =
    "mem=256M root=/dev/root rootfstype=hostfs rootflags=/ rw init=/init vec0:transport=tap,ifname=tap0 con=null con0=null,fd:1 quiet";
  // The PID namespace ends the kernel's helper processes with it, and the session keeps its signals from the test.
  const wrapper = `unshare --pid --kill-child setsid env HOME=/scratch TMPDIR=/scratch chroot ${ROOT}`;
  const { stdout, stderr } = await host.run(`${wrapper} linux.uml ${kernelFlags}`.split(" "));
  return stdout + stderr;
}
