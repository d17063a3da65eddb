//! The real node: a kubelet, containerd and kube-proxy. It needs root, and runs only [`confined`].

mod confinement;
mod images;

pub use confinement::{OPT_IN, confined, is_confined};

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::Method;
use serde_json::{Value, json};

use crate::process::{Process, on_path};
use crate::{Lab, wait_for, wait_up_to};

pub const NAME: &str = "real";
pub(crate) const ADDRESS: &str = "10.244.0.1";
const SANDBOX_IMAGE: &str = "lab.invalid/pause:1";
const SOCKET: &str = "/run/containerd/containerd.sock";

pub struct RealNode<'a> {
    lab: &'a Lab,
    folder: PathBuf,
    processes: Vec<Process>,
}

impl<'a> RealNode<'a> {
    /// Returns once the node is ready.
    pub fn start(lab: &'a Lab) -> Result<Self> {
        ensure!(confinement::is_confined(), "a real node starts only inside `confined`");
        let mut node = Self { lab, folder: lab.folder().join("real-node"), processes: Vec::new() };
        let containerd = node.write("containerd.toml", &containerd_config(&node))?;
        let plugin = json!({ "type": "bridge", "bridge": "lab0", "hairpinMode": true, "ipam": {
            "type": "host-local", "subnet": "10.244.0.0/16", "gateway": ADDRESS, "routes": [{ "dst": "10.96.0.0/16" }],
        } });
        node.write(
            "cni/lab.conflist",
            &json!({ "cniVersion": "0.4.0", "name": "lab", "plugins": [plugin] }).to_string(),
        )?;
        node.run("containerd", Command::new("containerd").arg("--config").arg(containerd))?;
        let busybox = on_path("busybox").context("no busybox")?;
        node.add_image(&[SANDBOX_IMAGE], &[("busybox", busybox)], &["/opt/busybox", "sleep", "86400"])?;

        let kubeconfig = format!("--kubeconfig={}", lab.kubeconfig().display());
        let common = [kubeconfig, format!("--hostname-override={NAME}")];
        let config = node.write("kubelet.json", &kubelet_config(&node).to_string())?;
        let mut kubelet = Command::new(lab.control_plane.program("kubelet"));
        node.run(
            "kubelet",
            kubelet.args(&common).arg(format!("--node-ip={ADDRESS}")).arg("--config").arg(config),
        )?;
        let mut proxy = Command::new(lab.control_plane.program("kube-proxy"));
        proxy.args(&common).args([
            "--proxy-mode=iptables",
            "--conntrack-max-per-core=0",
            "--cluster-cidr=10.244.0.0/16",
        ]);
        node.run(
            "kube-proxy",
            proxy.args(["--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0"]),
        )?;

        let is_ready =
            |node: Value| node["status"]["conditions"].is_array() && node["spec"]["taints"].is_null();
        let ready =
            wait_for("the real node", || match node.processes.iter_mut().try_for_each(Process::check) {
                Ok(()) => is_ready(lab.get(&format!("/api/v1/nodes/{NAME}"))?)
                    .then_some(Ok(()))
                    .context("not ready"),
                ended => Ok(ended),
            });
        ready??;
        Ok(node)
    }

    /// Makes an image with these programs on its PATH, and loads it.
    pub fn add_image(&self, tags: &[&str], programs: &[(&str, PathBuf)], entry_point: &[&str]) -> Result<()> {
        let archive =
            images::archive(&self.folder.join(tags.concat().replace('/', "-")), tags, programs, entry_point)?;
        self.load(&archive)
    }

    /// Serves the cluster's names to its pods.
    pub fn serve_names(&mut self) -> Result<()> {
        let kubeconfig = self.lab.kubeconfig().display();
        let config = format!(
            ".:53 {{\n bind {ADDRESS}\n kubernetes cluster.local {{\n  kubeconfig {kubeconfig} lab\n }}\n}}\n"
        );
        let config = self.write("Corefile", &config)?;
        self.run(
            "coredns",
            Command::new(crate::install::COREDNS.program("coredns")?).env_clear().arg("-conf").arg(config),
        )
    }

    /// Loads an image's archive.
    pub fn load(&self, archive: &std::path::Path) -> Result<()> {
        wait_for("containerd", || {
            let output = Command::new("ctr")
                .args(["--address", SOCKET, "--namespace", "k8s.io", "images", "import"])
                .arg(archive)
                .output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            Ok(())
        })
    }

    /// Offers a resource that no device stands behind, as the scheduler and the kubelet count it all the same.
    pub fn offer(&self, resource: &str, amount: &str) -> Result<()> {
        let path = format!("/api/v1/nodes/{NAME}");
        self.lab.request(
            Method::PATCH,
            &format!("{path}/status"),
            Some(&json!({ "status": { "capacity": { resource: amount } } })),
        )?;
        wait_for("the kubelet to offer it", || {
            (self.lab.get(&path)?["status"]["allocatable"][resource] == amount)
                .then_some(())
                .context("not yet")
        })
    }

    fn write(&self, name: &str, content: &str) -> Result<PathBuf> {
        self.lab.control_plane.folder.write(&format!("real-node/{name}"), content)
    }

    fn run(&mut self, name: &str, command: &mut Command) -> Result<()> {
        self.processes.push(Process::start(command, &self.lab.folder().join(format!("{name}.log")))?);
        Ok(())
    }
}

impl Drop for RealNode<'_> {
    /// The end of the namespaces kills every container, but only runc removes their cgroups.
    fn drop(&mut self) {
        self.processes.truncate(1);
        let runc = |arguments: &[&str]| {
            Command::new("runc").args(["--root", "/run/containerd/runc/k8s.io"]).args(arguments).output()
        };
        // Twice, for a container that was being made as the kubelet went.
        for _ in 0..2 {
            let containers = runc(&["list", "--quiet"]).map(|output| output.stdout).unwrap_or_default();
            String::from_utf8_lossy(&containers)
                .lines()
                .for_each(|id| drop(runc(&["delete", "--force", id])));
        }
        // runc can leave one behind all the same. Only ids that our own containerd has logged are touched.
        let log = std::fs::read_to_string(self.lab.folder().join("containerd.log")).unwrap_or_default();
        let is_ours = |group: &&PathBuf| {
            group.file_name().and_then(|id| id.to_str()).is_some_and(|id| id.len() == 64 && log.contains(id))
        };
        let remove = || {
            Ok(confinement::container_groups().iter().filter(is_ours).try_for_each(std::fs::remove_dir)?)
        };
        _ = wait_up_to(Duration::from_secs(20), "the containers' cgroups to empty", remove);
    }
}

/// Without cgroups of its own, containers stay below the caller's, and within its limits.
fn containerd_config(node: &RealNode<'_>) -> String {
    format!(
        r#"version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{SANDBOX_IMAGE}"
restrict_oom_score_adj = true
disable_cgroup = true
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{}"
conf_dir = "{}"
"#,
        confinement::CNI_PLUGINS,
        node.folder.join("cni").display(),
    )
}

/// It answers anybody, as nobody but the lab is on its network.
fn kubelet_config(node: &RealNode<'_>) -> Value {
    json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{SOCKET}"),
        "authentication": { "anonymous": { "enabled": true }, "webhook": { "enabled": false } },
        "authorization": { "mode": "AlwaysAllow" },
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "oomScoreAdj": 0,
        "failSwapOn": false,
        "imageGCHighThresholdPercent": 100,
        "evictionHard": { "memory.available": "0%" },
        "resolvConf": "",
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "nodeStatusUpdateFrequency": "2s",
        "volumePluginDir": node.folder.join("plugins"),
    })
}
