//! Images made here, as archives, since there is no registry.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;
use sha2::{Digest, Sha256};

/// An image of one layer, with these programs in /opt. Its /bin and /lib lead into /usr, so a pod
/// that mounts this machine's /usr can run what this machine can.
pub(super) fn archive(
    folder: &Path,
    tags: &[&str],
    programs: &[(&str, PathBuf)],
    entry_point: &[&str],
) -> Result<PathBuf> {
    let root = folder.join("root");
    fs::create_dir_all(root.join("opt"))?;
    for name in ["bin", "lib", "lib64"] {
        symlink(format!("usr/{name}"), root.join(name))?;
    }
    // Anybody may write there, as in any real image.
    fs::create_dir(root.join("tmp"))?;
    fs::set_permissions(root.join("tmp"), std::os::unix::fs::PermissionsExt::from_mode(0o1777))?;
    for (name, program) in programs {
        fs::copy(program, root.join("opt").join(name))?;
    }
    tar(&root, &folder.join("layer.tar"), &["."])?;
    let layer: String = Sha256::digest(fs::read(folder.join("layer.tar"))?)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let config = json!({
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "os": "linux",
        "config": { "Env": ["PATH=/opt:/usr/bin"], "Entrypoint": entry_point },
        "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{layer}")] },
    });
    fs::write(folder.join("config.json"), config.to_string())?;
    fs::write(
        folder.join("manifest.json"),
        json!([{ "Config": "config.json", "RepoTags": tags, "Layers": ["layer.tar"] }]).to_string(),
    )?;
    let archive = folder.join("image.tar");
    tar(folder, &archive, &["manifest.json", "config.json", "layer.tar"])?;
    Ok(archive)
}

fn tar(within: &Path, archive: &Path, names: &[&str]) -> Result<()> {
    ensure!(
        Command::new("tar").current_dir(within).arg("-cf").arg(archive).args(names).status()?.success(),
        "tar failed"
    );
    Ok(())
}
