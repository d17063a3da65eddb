//! This repository: its files, and the binaries built from it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Debug,
    Release,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new("."))
}

/// Cargo, in the workspace.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // Build scripts watch what an outer cargo has set, and would rebuild everything above them.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") || name == "OUT_DIR"
        }) {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(root());
    cargo
}

/// The path of a binary or an example, built first if it is out of date.
pub fn binary(name: &str, profile: Profile) -> Result<PathBuf> {
    static BUILT: [OnceLock<Result<Vec<PathBuf>, String>>; 2] = [OnceLock::new(), OnceLock::new()];
    let built = BUILT[profile as usize].get_or_init(|| build(profile).map_err(|error| format!("{error:#}")));
    let found = built.as_ref().map_err(|error| anyhow!("{error}"))?.iter().find(|path| path.ends_with(name));
    found.cloned().with_context(|| format!("the workspace builds no {name}"))
}

fn build(profile: Profile) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Artifact {
        executable: PathBuf,
    }

    let targets: &[&str] = match profile {
        Profile::Debug => &["--workspace", "--bins", "--examples"],
        Profile::Release => &["--release", "--bins"],
    };
    let output = cargo()
        .args(["build", "--message-format=json-render-diagnostics"])
        .args(targets)
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "cargo build failed");
    let artifacts = output
        .stdout
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok());
    Ok(artifacts.map(|artifact| artifact.executable).collect())
}
