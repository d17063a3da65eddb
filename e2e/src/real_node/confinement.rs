//! Keeps a real kubelet from changing the machine, and checks that it did not.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::network::{INSIDE, rerun_this_test};
use crate::process::on_path;

/// Set it to run the tests that need a real node.
pub const OPT_IN: &str = "SLIPWAY_REAL_NODE";
const CONFINED: &str = "confined";
const PROGRAMS: [&str; 8] = ["busybox", "containerd", "ctr", "ip", "iptables", "runc", "tar", "unshare"];
pub(super) const CNI_PLUGINS: &str = "/usr/lib/cni";

const SETTINGS: [&str; 10] = [
    "kernel/hostname",
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "net/ipv4/conf/all/route_localnet",
    "net/ipv4/ip_forward",
    "net/netfilter/nf_conntrack_max",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
];
const FOLDERS: [&str; 7] = ["/etc", "/opt", "/run", "/sys/class/net", "/usr/libexec", "/var/lib", "/var/log"];

/// Runs the calling test again in namespaces of its own, and there calls `body`. Fails if the machine
/// is not as it was afterwards. Install what it needs first: nothing can be downloaded from inside.
pub fn confined(body: impl FnOnce()) -> Result<()> {
    if is_confined() {
        body();
        return Ok(());
    }
    let missing: Vec<_> = PROGRAMS.into_iter().filter(|program| on_path(program).is_none()).collect();
    ensure!(
        missing.is_empty() && Path::new(CNI_PLUGINS).exists(),
        "the real node needs {missing:?} and {CNI_PLUGINS}; docs/lab.md names the packages"
    );
    let before = traces();
    // An empty run comes first, so that a failed test is not taken for a lack of rights.
    let can_confine = confinement().arg("true").status()?.success();
    ensure!(can_confine, "the real node needs root, and refuses to start unconfined");
    let result = rerun_this_test(confinement());
    let after = traces();
    ensure!(
        before == after,
        "the machine has changed: {:?}",
        before.symmetric_difference(&after).collect::<Vec<_>>()
    );
    result
}

/// A command that runs its further arguments in the new namespaces.
fn confinement() -> Command {
    let mut unshare = Command::new("unshare");
    unshare.args(["--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--mount-proc", "--kill-child"]);
    unshare.args(["sh", "-c", include_str!("confine.sh"), "confine"]).env(INSIDE, CONFINED);
    unshare
}

pub fn is_confined() -> bool {
    std::env::var(INSIDE).is_ok_and(|place| place == CONFINED) && Path::new("/run/settings/panic").exists()
}

/// Whatever a kubelet, a runtime or kube-proxy is known to leave behind.
fn traces() -> BTreeSet<String> {
    let settings = SETTINGS
        .iter()
        .map(|name| format!("{name} = {:?}", fs::read_to_string(Path::new("/proc/sys").join(name)).ok()));
    let entries = FOLDERS
        .iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten()
        .map(|entry| entry.path().display().to_string());
    settings
        .chain(entries)
        .chain(container_groups().iter().map(|group| group.display().to_string()))
        .collect()
}

/// The cgroups of any containers on this machine. runc names each by its container's id.
pub(super) fn container_groups() -> Vec<PathBuf> {
    let (mut unread, mut found) = (vec![PathBuf::from("/sys/fs/cgroup")], Vec::new());
    while let Some(folder) = unread.pop() {
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        unread.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        if name.len() == 64 || name.starts_with("kube") || name == "k8s.io" {
            found.push(folder);
        }
    }
    found
}
