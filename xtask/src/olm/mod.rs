//! `cargo xtask bundle`: the OLM bundle, and a file-based catalog that offers it.

mod service_version;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use slipway_e2e::release::Architecture;
use slipway_gpu_controller::AGENT_NAME;
use slipway_install::{Controller, VERSION};

use crate::generate::{Generated, crd_file};
use crate::images::archive::{Archive, File, Files};
use crate::manifests;

const PACKAGE: &str = "slipway";
const CHANNEL: &str = "alpha";

/// Where Slipway's own images are.
#[derive(Default)]
pub(crate) struct Images {
    pub registry: Option<String>,
    /// By binary. Mirroring on OpenShift follows only digests.
    pub digests: BTreeMap<String, String>,
}

impl Images {
    fn name(&self, default: &str) -> String {
        let Some((binary, _)) = default.strip_prefix("slipway/").and_then(|rest| rest.split_once(':')) else {
            return default.to_owned();
        };
        let prefix =
            self.registry.as_ref().map(|it| format!("{}/", it.trim_end_matches('/'))).unwrap_or_default();
        match self.digests.get(binary) {
            Some(digest) => format!("{prefix}slipway/{binary}@{digest}"),
            None => format!("{prefix}{default}"),
        }
    }
}

pub(crate) fn bundle_and_catalog(images: &Images, replaces: Option<&str>) -> Result<Generated> {
    let mut generated = Generated::new("bundle", "deploy/olm");
    let service_version = service_version::of(images, replaces)?;
    generated.add(
        &format!("bundle/manifests/{PACKAGE}.clusterserviceversion.yaml"),
        std::slice::from_ref(&service_version),
    )?;
    for crd in slipway_api::crds() {
        generated.add(&format!("bundle/manifests/{}", crd_file(&crd)), &[json!(crd)])?;
    }
    // OLM makes the webhooks' Service, and roles for users, itself.
    let of_the_agents =
        manifests::rbac(Controller::Gpu).into_iter().chain(manifests::workload(Controller::Gpu));
    for mut object in of_the_agents {
        let (kind, name) =
            (object["kind"].as_str().unwrap_or_default().to_lowercase(), object["metadata"]["name"].clone());
        if kind == "service" || kind == "priorityclass" || name == AGENT_NAME {
            object["metadata"].as_object_mut().and_then(|metadata| metadata.remove("namespace"));
            generated.add(
                &format!("bundle/manifests/{}.{kind}.yaml", name.as_str().unwrap_or_default()),
                &[object],
            )?;
        }
    }
    generated.add("bundle/metadata/annotations.yaml", &[json!({ "annotations": bundle_labels() })])?;
    generated.add(&format!("catalog/{PACKAGE}/catalog.yaml"), &catalog(&service_version, images))?;
    Ok(generated)
}

fn bundle_labels() -> Value {
    let labels = [
        ("mediatype", "registry+v1"),
        ("manifests", "manifests/"),
        ("metadata", "metadata/"),
        ("package", PACKAGE),
        ("channels", CHANNEL),
        ("channel.default", CHANNEL),
    ];
    labels
        .into_iter()
        .map(|(name, text)| (format!("operators.operatorframework.io.bundle.{name}.v1"), text))
        .collect()
}

fn catalog(service_version: &Value, images: &Images) -> [Value; 3] {
    let (metadata, spec) = (&service_version["metadata"], &service_version["spec"]);
    let mut entry = json!({ "name": metadata["name"], "skipRange": service_version::skip_range() });
    spec.get("replaces").into_iter().for_each(|earlier| entry["replaces"] = earlier.clone());

    let mut shown = json!({ "annotations": metadata["annotations"], "labels": metadata["labels"], "crdDescriptions": spec["customresourcedefinitions"] });
    for field in
        ["description", "displayName", "installModes", "keywords", "maturity", "minKubeVersion", "provider"]
    {
        shown[field] = spec[field].clone();
    }
    let kinds = slipway_api::crds().into_iter().map(|crd| {
        ("olm.gvk", json!({ "group": crd.spec.group, "kind": crd.spec.names.kind, "version": crd.spec.versions[0].name }))
    });
    let properties = kinds.chain([
        ("olm.package", json!({ "packageName": PACKAGE, "version": VERSION })),
        ("olm.csv.metadata", shown),
    ]);
    let (image, mut related) =
        (images.name(&slipway_install::image("bundle")), spec["relatedImages"].clone());
    manifests::push(&mut related, json!({ "name": "bundle", "image": image }));
    [
        json!({ "schema": "olm.package", "name": PACKAGE, "defaultChannel": CHANNEL, "description": crate::helm::SUMMARY, "icon": service_version::icon() }),
        json!({ "schema": "olm.channel", "package": PACKAGE, "name": CHANNEL, "entries": [entry] }),
        json!({
            "schema": "olm.bundle", "package": PACKAGE, "name": metadata["name"], "image": image, "relatedImages": related,
            "properties": Vec::from_iter(properties.map(|(kind, value)| json!({ "type": kind, "value": value }))),
        }),
    ]
}

/// Writes `bundle.tar` and `catalog.tar`, which hold only files.
pub(crate) fn write_images(generated: &Generated, folder: &Path) -> Result<()> {
    let catalog_labels = json!({ "operators.operatorframework.io.index.configs.v1": "/configs" });
    for (name, root, labels) in [("bundle", "", bundle_labels()), ("catalog", "configs/", catalog_labels)] {
        let within = generated
            .files()
            .filter_map(|(path, text)| Some((path.strip_prefix(name)?.strip_prefix('/')?, text)));
        let files: Files =
            within.map(|(path, text)| (format!("{root}{path}"), File::Data(text.into()))).collect();
        let mut archive = Archive::default();
        for architecture in Architecture::ALL {
            archive.add(architecture, &json!({ "User": "65532:65532", "Labels": labels }), &files)?;
        }
        archive.write(&slipway_install::image(name), &folder.join(format!("{name}.tar")))?;
    }
    Ok(())
}
