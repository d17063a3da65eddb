//! Reads VLLMServices from files as people save them, and checks them as the API server would.

mod schema;
mod text;
mod tree;

pub(crate) use text::read_text;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::Resource;
use serde_json::json;
use slipway_api::VllmService;
use slipway_process::Problem;

use tree::Node;

/// More would not fit in one `kubectl apply` of sensible size, and each object is limited to 1.5 MiB anyway.
const MOST_BYTES: u64 = 8 << 20;

pub(crate) struct Found {
    pub service: VllmService,
    file: String,
    source: Node,
}

impl Found {
    /// A problem, with the file and the line of the field that it is about.
    pub(crate) fn locate(&self, problem: &Problem) -> anyhow::Error {
        let field = problem.evidence().split(' ').next().unwrap_or_default();
        anyhow!("{}:{}: {}: {problem}", self.file, self.source.line_of(field), problem.reason())
    }
}

/// Fails unless there is at least one.
pub(crate) fn read(files: &[PathBuf]) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    for path in files {
        let file =
            if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
        let text = read_text(path, MOST_BYTES).with_context(|| format!("cannot read {file}"))?;
        for document in tree::parse(&text).map_err(|(line, why)| anyhow!("{file}:{line}: {why}"))? {
            collect(document, &file, &mut found)?;
        }
    }
    let names: Vec<_> = files.iter().map(|path| path.display().to_string()).collect();
    ensure!(!found.is_empty(), "there is no VLLMService in {}", names.join(" or "));
    Ok(found)
}

fn collect(document: Node, file: &str, found: &mut Vec<Found>) -> Result<()> {
    let (ours, version) = (VllmService::kind(&()), VllmService::api_version(&()));
    let at = |field: &str| format!("{file}:{}", document.line_of(field));
    match document.text("kind") {
        _ if document.is_null() => {}
        None if !document.items().is_empty() => {
            document.items().iter().try_for_each(|item| collect(item.clone(), file, found))?
        }
        None => bail!("{}: this is not a Kubernetes object, as it has no `kind`", at("")),
        Some(kind) if kind.ends_with("List") => {
            document
                .get("items")
                .map_or(&[][..], Node::items)
                .iter()
                .try_for_each(|item| collect(item.clone(), file, found))?;
        }
        Some(kind) if kind == ours => {
            ensure!(
                document.text("apiVersion") == Some(&version),
                "{}: the apiVersion of a {ours} is {version}",
                at("apiVersion")
            );
            let faults = schema::check(&document);
            let lines: Vec<_> =
                faults.iter().map(|(line, fault)| format!("{file}:{line}: {fault}")).collect();
            ensure!(faults.is_empty(), "{}", lines.join("\n"));
            // What the server adds, as in the output of `kubectl get`, makes no difference.
            let whole = document.to_json();
            let namespace = whole["metadata"]["namespace"].as_str().filter(|name| !name.is_empty());
            let object = json!({ "metadata": { "name": whole["metadata"]["name"], "namespace": namespace }, "spec": schema::without_nulls(&whole["spec"]) });
            let service = serde_path_to_error::deserialize(object).map_err(|error| {
                anyhow!("{}: {}: {}", at(&error.path().to_string()), error.path(), error.inner())
            })?;
            found.push(Found { service, file: file.to_owned(), source: document });
        }
        Some(kind) => ensure!(
            strsim::damerau_levenshtein(&kind.to_lowercase(), &ours.to_lowercase()) > 1,
            "{}: unknown kind {kind:?}; did you mean {ours:?}?",
            at("kind")
        ),
    }
    Ok(())
}
