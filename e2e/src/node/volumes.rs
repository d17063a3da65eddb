//! Gives each volume a folder on this machine.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{
    ConfigMap, KeyToPath, PersistentVolume, PersistentVolumeClaim, Secret, Volume,
};
use kube::Api;

use super::Image;
use super::pod::Sandbox;

pub(super) type Data = BTreeMap<String, String>;

/// Only those that a container mounts which really runs.
pub(super) async fn prepare(sandbox: &Sandbox) -> Result<HashMap<String, PathBuf>> {
    let containers = sandbox.spec.containers.iter().chain(sandbox.spec.init_containers.iter().flatten());
    let running = containers.filter(|container| {
        matches!(sandbox.host.image(container.image.as_deref().unwrap_or_default()), Some(Image::Local(_)))
    });
    let mounted: Vec<_> =
        running.flat_map(|it| it.volume_mounts.iter().flatten()).map(|it| &it.name).collect();
    let mut folders = HashMap::new();
    for volume in sandbox.spec.volumes.iter().flatten().filter(|volume| mounted.contains(&&volume.name)) {
        let folder = folder(sandbox, volume)
            .await
            .with_context(|| format!("MountVolume.SetUp failed for volume {:?} ", volume.name))?;
        folders.insert(volume.name.clone(), folder);
    }
    Ok(folders)
}

async fn folder(sandbox: &Sandbox, volume: &Volume) -> Result<PathBuf> {
    let mut host_path = volume.host_path.as_ref().map(|source| source.path.clone());
    if let Some(source) = &volume.persistent_volume_claim {
        let claim = sandbox.reporter.api::<PersistentVolumeClaim>().get(&source.claim_name).await?;
        let name = claim.spec.and_then(|spec| spec.volume_name).context("the claim is not bound")?;
        let spec = Api::<PersistentVolume>::all(sandbox.host.client.clone())
            .get(&name)
            .await?
            .spec
            .unwrap_or_default();
        let path = spec.host_path.map(|source| source.path).or(spec.local.map(|source| source.path));
        host_path = Some(path.context("the simulated node mounts only hostPath and local volumes")?);
    }
    if let Some(path) = host_path.map(PathBuf::from) {
        ensure!(path.exists(), "hostPath type check failed: {} is not a directory", path.display());
        return Ok(path);
    }
    let folder = sandbox.folder.join(&volume.name);
    fs::create_dir_all(&folder)?;
    let (data, items) = match (&volume.config_map, &volume.secret) {
        (Some(source), _) => (config_map(sandbox, &source.name).await?, &source.items),
        (_, Some(source)) => {
            (secret(sandbox, source.secret_name.as_deref().unwrap_or_default()).await?, &source.items)
        }
        _ => return Ok(folder),
    };
    let every_key =
        || data.keys().map(|key| KeyToPath { key: key.clone(), path: key.clone(), mode: None }).collect();
    for item in items.clone().unwrap_or_else(every_key) {
        fs::write(
            folder.join(&item.path),
            data.get(&item.key)
                .with_context(|| format!("configmap references non-existent config key: {}", item.key))?,
        )?;
    }
    Ok(folder)
}

pub(super) async fn config_map(sandbox: &Sandbox, name: &str) -> Result<Data> {
    let found = sandbox.reporter.api::<ConfigMap>().get_opt(name).await?;
    Ok(found.with_context(|| format!("configmap {name:?} not found"))?.data.unwrap_or_default())
}

pub(super) async fn secret(sandbox: &Sandbox, name: &str) -> Result<Data> {
    let found = sandbox
        .reporter
        .api::<Secret>()
        .get_opt(name)
        .await?
        .with_context(|| format!("secret {name:?} not found"))?;
    Ok(found
        .data
        .into_iter()
        .flatten()
        .map(|(key, value)| (key, String::from_utf8_lossy(&value.0).into_owned()))
        .collect())
}
