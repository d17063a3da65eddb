# Runs as the first process of new network, mount, PID, UTS and IPC namespaces, then runs "$@".
# Any step that fails ends it, so a kubelet never starts unconfined.
set -eu
[ "$$" = 1 ]
# Without -n, mount would make /run/mount on the real /run.
mount -n --make-rprivate /
for private in /run /var/lib /var/log; do
    mount -n -t tmpfs tmpfs "$private"
done
# Shared again, but only among our own mounts, for a volume that follows the node's.
mount -n --make-shared /

# Only the network's settings belong to a namespace.
mount -n --bind /proc/sys/net /proc/sys/net
mount -n --rbind /proc/sys /proc/sys
mount -n -o remount,bind,ro /proc/sys
[ ! -w /proc/sys/kernel/panic ]

# A kubelet sets these for the whole machine unless it reads them as set already.
mkdir /run/settings
for setting in kernel/panic=10 kernel/panic_on_oops=1 vm/overcommit_memory=1 vm/panic_on_oom=0 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file="/run/settings/$(basename "${setting%=*}")"
    echo "${setting#*=}" >"$file"
    mount -n --bind "$file" "/proc/sys/${setting%=*}"
done

ip link set lo up
ip link add lab0 type bridge
ip address add 10.244.0.1/16 dev lab0
ip link set lab0 up
# kube-proxy rewrites a Service's address only if a packet to it has a route at all.
ip route add 10.96.0.0/16 dev lab0
# From a pod through a Service to a pod. This setting is the namespace's own.
echo 1 >/proc/sys/net/ipv4/ip_forward

# Not by exec: the first process must reap orphans, and its end kills whatever is left.
"$@"
