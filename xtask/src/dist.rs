//! `cargo xtask bundle` and `cargo xtask dist`: what a release publishes.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use slipway_e2e::process::Scratch;
use slipway_e2e::release::{self, Architecture};
use slipway_e2e::{install, workspace};
use slipway_install::{Controller, VERSION};

use crate::images::archive::{self, File, Files};
use crate::olm::{self, Images};
use crate::test::step;
use crate::{generate, helm, images};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Where the images will be pushed, as in REGISTRY/slipway/vllm-controller.
    #[arg(long, value_name = "REGISTRY")]
    registry: Option<String>,
    /// The version that this one follows in the channel. Every earlier one can upgrade to it anyway.
    #[arg(long, value_name = "VERSION")]
    replaces: Option<String>,
}

pub(crate) fn folder() -> PathBuf {
    workspace::target_folder().join("dist")
}

/// With no flags it is the committed one. Any other goes among the build's products, with its images.
pub(crate) fn bundle(flags: &Flags, check: bool) -> Result<()> {
    let images = Images { registry: flags.registry.clone(), ..Images::default() };
    match (&flags.registry, &flags.replaces) {
        (None, None) => olm::bundle_and_catalog(&images, None)?.sync(check),
        _ => write_bundle(&images, flags),
    }
}

fn write_bundle(images: &Images, flags: &Flags) -> Result<()> {
    let generated =
        olm::bundle_and_catalog(images, flags.replaces.as_deref())?.moved_to(folder().join("olm"));
    generated.sync(false)?;
    fs::create_dir_all(folder().join("images"))?;
    olm::write_images(&generated, &folder().join("images"))
}

pub(crate) fn run(flags: &Flags) -> Result<()> {
    generate::all()?.iter().try_for_each(|generated| generated.sync(true))?;
    let out = folder();
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    let every_image =
        images::Flags { binaries: Vec::new(), arch: Architecture::ALL.into(), out: out.join("images") };
    write_bundle(&Images { registry: flags.registry.clone(), digests: images::run(&every_image)? }, flags)?;

    let scratch = Scratch::new()?;
    let chart = scratch.path().join("slipway");
    helm::charts(flags.registry.as_deref().unwrap_or_default())?.moved_to(chart.clone()).sync(false)?;
    let subcharts = Controller::ALL.map(|it| chart.join("charts").join(it.name()));
    let mut package = Command::new(install::HELM.program("helm")?);
    step("charts", package.arg("package").arg(&chart).args(subcharts).arg("--destination").arg(&out))?;

    for architecture in Architecture::ALL {
        let program = release::build(architecture, &["slipway"])?.pop().context("it was not built")?;
        let files = Files::from([
            ("slipway".to_owned(), File::Program(fs::read(program)?)),
            ("LICENSE".to_owned(), File::Data(fs::read(workspace::root().join("LICENSE"))?)),
        ]);
        let name = format!("slipway-{VERSION}-linux-{}.tar.gz", architecture.name());
        fs::write(out.join(name), archive::gzip(&archive::tar(&files)?)?)?;
    }
    write_sums(&out)
}

/// By bare name, as a release's assets have no folders.
fn write_sums(out: &Path) -> Result<()> {
    let entries = fs::read_dir(out)?.chain(fs::read_dir(out.join("images"))?).flatten();
    let mut lines = Vec::new();
    for entry in entries.filter(|entry| entry.path().is_file()) {
        let digest = archive::digest(&fs::read(entry.path())?);
        lines.push(format!("{}  {}\n", digest.trim_start_matches("sha256:"), entry.file_name().display()));
    }
    lines.sort();
    Ok(fs::write(out.join("SHA256SUMS"), lines.concat())?)
}
