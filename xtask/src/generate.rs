//! Files that are made from the code, committed, and checked for drift.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use slipway_e2e::workspace;

use crate::manifests;

/// `kubectl apply` keeps a copy of the object in an annotation of at most this size.
const MOST_APPLIED_BYTES: usize = 256 * 1024;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Write nothing, and fail if the files differ from the code.
    #[arg(long)]
    pub check: bool,
}

/// A folder whose every file is generated.
pub(crate) struct Generated {
    task: &'static str,
    folder: PathBuf,
    files: BTreeMap<String, String>,
}

pub(crate) fn crds() -> Result<Generated> {
    let mut generated = Generated::new("gen-crds", "deploy/crds");
    for crd in slipway_api::crds() {
        let (name, json) = (format!("{}_{}.yaml", crd.spec.group, crd.spec.names.plural), json!(crd));
        ensure!(json.to_string().len() < MOST_APPLIED_BYTES, "{name} is too large for kubectl apply");
        generated.add(&name, &[json])?;
    }
    Ok(generated)
}

pub(crate) fn manifests() -> Result<Generated> {
    let mut generated = Generated::new("gen-manifests", "deploy/manifests");
    // `kubectl apply -f` takes a folder's files by name, and the namespace must come first.
    generated.add("00-namespace.yaml", &[manifests::namespace()])?;
    let (name, manager) =
        (slipway_vllm_controller::PROCESS_NAME, slipway_vllm_controller::manager(Default::default()));
    generated.add(&format!("{name}-rbac.yaml"), &manifests::rbac(name, &manager.rights()))?;
    generated.add(&format!("{name}.yaml"), &[manifests::deployment(name)])?;

    let (name, manager) =
        (slipway_infernex_controller::PROCESS_NAME, slipway_infernex_controller::manager(Default::default()));
    generated.add(&format!("{name}-rbac.yaml"), &manifests::rbac(name, &manager.rights()))?;
    generated.add(&format!("{name}.yaml"), &manifests::with_webhooks(name, &manager))?;

    let (name, rights) =
        (slipway_gpu_controller::PROCESS_NAME, slipway_gpu_controller::manager(Default::default()).rights());
    generated.add(
        &format!("{name}-rbac.yaml"),
        &[manifests::rbac(name, &rights), manifests::gpu_agent_home(&rights)].concat(),
    )?;
    generated.add(&format!("{name}.yaml"), &manifests::gpu_controller())?;
    Ok(generated)
}

impl Generated {
    fn new(task: &'static str, folder: &str) -> Self {
        Self { task, folder: workspace::root().join(folder), files: BTreeMap::new() }
    }

    fn add(&mut self, name: &str, objects: &[Value]) -> Result<()> {
        let documents = objects.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?;
        self.files.insert(
            name.to_owned(),
            format!("# Written by `cargo xtask {}`. Do not edit.\n{}", self.task, documents.join("---\n")),
        );
        Ok(())
    }

    /// Makes the folder match, or with `check` fails if it does not.
    pub(crate) fn sync(&self, check: bool) -> Result<()> {
        let present = fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into_owned());
        let mut stale: Vec<String> = present.filter(|name| !self.files.contains_key(name)).collect();
        stale.extend(
            self.files
                .iter()
                .filter(|(name, text)| fs::read_to_string(self.folder.join(name)).ok().as_ref() != Some(text))
                .map(|(name, _)| name.clone()),
        );
        ensure!(
            !check || stale.is_empty(),
            "out of date in {}: {}. Run `cargo xtask {}`",
            self.folder.display(),
            stale.join(", "),
            self.task
        );
        for name in stale {
            let path = self.folder.join(&name);
            match self.files.get(&name) {
                Some(text) => fs::create_dir_all(&self.folder).and_then(|()| fs::write(&path, text))?,
                None => fs::remove_file(&path)?,
            }
            eprintln!("updated {}", path.display());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use slipway_e2e::process::Scratch;

    use super::*;

    #[test]
    fn the_check_fails_on_an_edited_a_missing_or_a_stray_file() {
        let scratch = Scratch::new().unwrap();
        let generated = Generated { folder: scratch.path().to_owned(), ..manifests().unwrap() };
        assert!(generated.sync(true).is_err());
        for name in ["00-namespace.yaml", "stray.yaml"] {
            generated.sync(false).unwrap();
            generated.sync(true).unwrap();
            scratch.write(name, "edited").unwrap();
            assert!(generated.sync(true).unwrap_err().to_string().contains(name));
        }
    }
}
