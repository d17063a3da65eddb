//! `slipway images`

mod found;
mod mirror;
mod reference;
mod verify;

use std::path::PathBuf;

use anyhow::Result;

use crate::cluster::{Connection, in_good_time};
use crate::manifest::Manifests;
use crate::output::{Answer, Format};
use reference::Mirror;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A manifest, or - for standard input. May be repeated. The output of `helm template` stands for the install.
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The namespace of objects that name none.
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// Also list the images of optional components that the files do not use.
    #[arg(long)]
    all: bool,
    /// Say how to get the images into this registry, which may have a path.
    #[arg(long, value_name = "REGISTRY", value_parser = Mirror::parse)]
    mirror: Option<Mirror>,
    /// What --mirror writes.
    #[arg(short, long, visible_alias = "format", value_enum, requires = "mirror", conflicts_with = "verify")]
    output: Option<Output>,
    /// Where the archives of Slipway's own images are.
    #[arg(long, value_name = "DIR", default_value = "target/dist/images")]
    archives: PathBuf,
    /// Check that the cluster's pods got their images from the mirror. Exits 1 if one did not.
    #[arg(long, requires = "mirror")]
    pub verify: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    /// A shell script of `skopeo copy` commands. The default.
    Skopeo,
    /// Alauda's ImageWhiteList. One that is among the files is added to.
    #[value(alias = "imagewhitelist")]
    Whitelist,
}

pub(crate) fn run(flags: &Flags) -> Result<Answer> {
    let manifests = Manifests::read(&flags.files)?;
    manifests.ensure_nothing_is_missed(&flags.files)?;
    let images = found::images(&manifests, &flags.namespace, flags.all)?;
    if !manifests.of_group("serving.kserve.io").is_empty() {
        eprintln!(
            "note: KServe adds images of its own. Give its presets as files too, and mirror its storage initializer."
        );
    }
    let Some(registry) = &flags.mirror else {
        return Ok(images.iter().map(|image| format!("{image}\n")).collect::<String>().into());
    };
    if flags.verify {
        return in_good_time(async {
            verify::run(&flags.connection.client().await?, &images, registry).await
        });
    }
    if flags.output != Some(Output::Whitelist) {
        return Ok(mirror::copy_list(&images, registry, &flags.archives)?.into());
    }
    let given = manifests.of_group(mirror::WHITE_LIST_GROUP);
    if given.is_empty() {
        eprintln!(
            "note: if the cluster has this ImageWhiteList already, give that with -f, so that its entries are kept."
        );
    }
    Ok(Format::Yaml.of(&mirror::white_list(&images, registry, &given)?)?.into())
}
