//! A simulated GPU host: the files that the checks read, in a folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::process::Scratch;

pub const DRIVER: &str = "570.124.04";
pub const KERNEL: &str = "6.8.0-52-generic";
pub const CONTAINERD: &str = "etc/containerd/config.toml";
pub const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";

/// Ubuntu with kubeadm and containerd 1.7, whose default handler is NVIDIA's.
pub struct Host(Scratch);

impl Host {
    pub fn healthy(gpus: usize) -> Result<Self> {
        let host = Self(Scratch::new()?);
        for index in 0..gpus {
            host.device(index, "0x10de", "0x030200", "nvidia")?;
        }
        host.write("etc/os-release", "ID=ubuntu\nID_LIKE=debian\n")?;
        host.write("proc/modules", "nvidia_drm 1 0 - Live\nnvidia 11354112 1 nvidia_drm, Live\n")?;
        host.write("proc/sys/kernel/osrelease", KERNEL)?;
        host.write(
            &format!("lib/modules/{KERNEL}/modules.dep"),
            "updates/dkms/nvidia.ko.zst: kernel/drivers/gpu/drm/drm.ko\n",
        )?;
        host.write("dev/kmsg", "6,1,0,-;Linux\n")?;
        host.write(
            "var/lib/kubelet/kubeadm-flags.env",
            "KUBELET_KUBEADM_ARGS=\"--container-runtime-endpoint=unix:///run/containerd/containerd.sock\"\n",
        )?;
        host.write(CONTAINERD, &containerd("nvidia", Some("/usr/bin/nvidia-container-runtime")))?;
        for program in ["nvidia-smi", "nvidia-ctk", "nvidia-container-runtime"] {
            host.write(&format!("usr/bin/{program}"), "")?;
        }
        host.driver(DRIVER, DRIVER)?;
        host.smi(&smi(DRIVER, "12.8", gpus, ""))?;
        Ok(host)
    }

    pub fn root(&self) -> PathBuf {
        self.0.path().join("root")
    }

    /// Stands for the output of `nvidia-smi -q -x`.
    pub fn smi_file(&self) -> PathBuf {
        self.0.path().join("smi.xml")
    }

    pub fn smi(&self, output: &str) -> Result<()> {
        self.replace(&self.smi_file(), output)
    }

    pub fn write(&self, path: &str, content: &str) -> Result<()> {
        self.replace(&self.root().join(path), content)
    }

    /// A file or a folder.
    pub fn remove(&self, path: &str) -> Result<()> {
        let path = self.root().join(path);
        Ok(if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?)
    }

    pub fn log(&self, line: &str) -> Result<()> {
        let mut log = fs::OpenOptions::new().append(true).open(self.root().join("dev/kmsg"))?;
        Ok(std::io::Write::write_all(&mut log, format!("4,0,0,-;{line}\n").as_bytes())?)
    }

    pub fn device(&self, index: usize, vendor: &str, class: &str, driver: &str) -> Result<()> {
        let files = [("vendor", vendor), ("class", class), ("uevent", &format!("DRIVER={driver}"))];
        files.iter().try_for_each(|(name, value)| {
            self.write(
                &format!("sys/bus/pci/devices/0000:{:02x}:00.0/{name}", 0x3b + index),
                &format!("{value}\n"),
            )
        })
    }

    /// The loaded module's version, and the installed library's.
    pub fn driver(&self, module: &str, library: &str) -> Result<()> {
        self.write("proc/driver/nvidia/version", &format!("NVRM version: NVIDIA UNIX x86_64 Kernel Module  {module}  Tue Feb 25\nGCC version:  gcc version 13.3.0\n"))?;
        self.write(&format!("{LIBRARIES}/libnvidia-ml.so.{library}"), "")?;
        let link = self.0.path().join("link");
        std::os::unix::fs::symlink(format!("/{LIBRARIES}/libnvidia-ml.so.{library}"), &link)?;
        Ok(fs::rename(link, self.root().join(LIBRARIES).join("libnvidia-ml.so.1"))?)
    }

    /// An agent may be reading, so no file is ever seen half written.
    fn replace(&self, path: &Path, content: &str) -> Result<()> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(fs::rename(self.0.write("next", content)?, path)?)
    }
}

/// A version 2 file with runc and, given its program, NVIDIA's handler.
pub fn containerd(default: &str, program: Option<&str>) -> String {
    let table = "plugins.\"io.containerd.grpc.v1.cri\".containerd";
    let handler = |name| format!("[{table}.runtimes.{name}]\nruntime_type = \"io.containerd.runc.v2\"\n");
    let nvidia = program.map(|program| {
        format!("{}[{table}.runtimes.nvidia.options]\nBinaryName = \"{program}\"\n", handler("nvidia"))
    });
    format!(
        "version = 2\n[{table}]\ndefault_runtime_name = \"{default}\"\n{}{}",
        handler("runc"),
        nvidia.unwrap_or_default()
    )
}

/// `more` goes inside each `<gpu>`.
pub fn smi(driver: &str, cuda: &str, gpus: usize, more: &str) -> String {
    let gpu = |index| {
        format!(
            "<gpu><product_name>Simulated GPU</product_name><uuid>GPU-0000000{index}</uuid><fb_memory_usage><total>24576 MiB</total></fb_memory_usage>{more}</gpu>\n"
        )
    };
    format!(
        "<?xml version=\"1.0\" ?>\n<nvidia_smi_log><driver_version>{driver}</driver_version><cuda_version>{cuda}</cuda_version>\n{}</nvidia_smi_log>\n",
        (0..gpus).map(gpu).collect::<String>()
    )
}
