//! `slipway render`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use slipway_api::VllmService;

use crate::manifest::Manifests;
use crate::output::Format;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A manifest, or - for standard input. May be repeated. Other kinds in it are passed over.
    #[arg(short, long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The namespace of objects that name none.
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// YAML documents, or a JSON List.
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    output: Format,
}

pub(crate) fn run(flags: &Flags) -> Result<String> {
    let mut children = Vec::new();
    for mut found in Manifests::read(&flags.files)?.all::<VllmService>()? {
        found.object.metadata.namespace.get_or_insert_with(|| flags.namespace.clone());
        children.extend(
            slipway_vllm_controller::render(&found.object).map_err(|problem| found.locate(&problem))?,
        );
    }
    match flags.output {
        Format::Json => Format::Json.of(&json!({ "apiVersion": "v1", "kind": "List", "items": children })),
        Format::Yaml => {
            Ok(children.iter().map(|child| Format::Yaml.of(child)).collect::<Result<Vec<_>>>()?.join("---\n"))
        }
    }
}
