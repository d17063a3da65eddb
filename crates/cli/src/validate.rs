//! `slipway validate`. Each object is checked against its CRD's schema, its controller's own checks, and its
//! CRD's rules.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use kube::ResourceExt;
use serde_json::Value;
use slipway_api::{
    ElasticScaler, GpuNodeReport, GpuReadinessPolicy, InferNexService, InferNexServiceConfig, ModelGateway,
    ResourceScalingGroup, Tidal, VllmService,
};
use slipway_infernex_controller::{Given, check_config, with_engines};
use slipway_process::Problem;
use slipway_reconcile::{Labels, is_dns_name};

use crate::manifest::{Document, Found, Kind, Manifests, Rules};
use crate::output::{Answer, printable_lines};

/// These reasons are about a missing object. It may be in the cluster, so its absence from the files is no fault.
const NOT_IN_THE_FILES: [&str; 2] = ["ConfigNotFound", "SourceNotFound"];
const MAX_NAMESPACE_BYTES: usize = 63;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Manifests, folders of them, or - for standard input. Other projects' kinds are passed over.
    #[arg(value_name = "PATH", required_unless_present = "files")]
    paths: Vec<PathBuf>,
    /// The same, as kubectl takes it.
    #[arg(short, long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// The namespace of objects that name none.
    #[arg(short, long, default_value = "default")]
    namespace: String,
}

pub(crate) fn run(flags: &Flags) -> Result<Answer> {
    let (manifests, mut faults) = Manifests::read_all(&[&flags.paths[..], &flags.files].concat())?;
    let checker = Checker::new(&manifests, &flags.namespace);
    let (mut objects, mut names, mut rules) = (0, HashSet::new(), Rules::default());
    for document in manifests.each() {
        if let Some(stack) = checker.linked_stack(&document) {
            objects += 1;
            faults.extend(checker.check_linked(&document, stack).err());
        }
        let Some(kind) = document.our_kind().transpose() else { continue };
        objects += 1;
        let checked = kind.and_then(|kind| {
            // The rules come last, as a controller says the same with more detail.
            let notes =
                [checker.check(&document, kind)?, document.check_target()?, rules.check(&document)?].concat();
            // A duplicate in another file is no fault, because each file may be for another cluster.
            let is_new = names.insert((document.file, kind, document.name(&flags.namespace)));
            ensure!(
                is_new,
                "{}: this file has that {kind} already, and the later would replace it",
                document.at("metadata.name")
            );
            Ok(notes)
        });
        match checked {
            Ok(notes) => notes.iter().for_each(|note| eprintln!("note: {}", printable_lines(note))),
            Err(fault) => faults.push(fault),
        }
    }
    ensure!(objects > 0 || !faults.is_empty(), "there is no object of Slipway's in {}", manifests.files());
    let mut lines = Vec::from_iter(faults.iter().map(|fault| printable_lines(&format!("{fault:#}\n"))));
    let counted = |count: usize, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let found = match lines.iter().map(|fault| fault.lines().count()).sum() {
        0 => "no fault".to_owned(),
        count => counted(count, "fault"),
    };
    lines.push(format!("Checked {}: {found}.\n", counted(objects, "object")));
    Ok(Answer { text: lines.concat(), is_healthy: faults.is_empty() })
}

/// For `render`: checks the kinds that it makes nothing of.
pub(crate) fn check_unrendered(manifests: &Manifests, namespace: &str) -> Result<()> {
    for document in manifests.each().filter(Document::is_named_like_ours) {
        if let Some(kind) = document.our_kind()? {
            check_alone(&document, kind, namespace)?;
        }
    }
    Ok(())
}

/// The kinds whose checks need no other object. Gives the notes.
fn check_alone(document: &Document<'_>, kind: &str, namespace: &str) -> Result<Vec<String>> {
    match kind {
        "ElasticScaler" => checked::<ElasticScaler>(document, namespace, slipway_autoscalers::check_scaler),
        "Tidal" => {
            checked::<Tidal>(document, namespace, |it| slipway_autoscalers::check_tidal(it).map(no_notes))
        }
        "ResourceScalingGroup" => {
            checked::<ResourceScalingGroup>(document, namespace, slipway_autoscalers::check_group)
        }
        "GPUReadinessPolicy" => checked::<GpuReadinessPolicy>(document, namespace, |it| {
            slipway_gpu_controller::check_policy(&it.spec).map(no_notes)
        }),
        "GPUNodeReport" => checked::<GpuNodeReport>(document, namespace, |_| Ok(Vec::new())),
        _ => Ok(Vec::new()),
    }
}

/// The valid objects in the files, which others may refer to.
struct Checker<'a> {
    namespace: &'a str,
    claims: Vec<Value>,
    given: Given,
    services: Vec<VllmService>,
    stacks: Vec<InferNexService>,
    /// The stacks that are made for KServe's labelled services, by their namespace and name.
    linked: HashMap<[String; 2], InferNexService>,
}

impl<'a> Checker<'a> {
    fn new(manifests: &Manifests, namespace: &'a str) -> Self {
        let mut configs = sound::<InferNexServiceConfig>(manifests, namespace);
        configs.retain(|config| check_config(&config.spec.0).is_ok());
        let given = Given { configs, kserve: manifests.of_group_in("serving.kserve.io", namespace) };
        let linked = given.linked_services();
        let stacks = sound::<InferNexService>(manifests, namespace).into_iter().chain(linked.iter().cloned());
        let stacks = stacks.flat_map(|stack| with_engines(stack, &given)).collect();
        let (claims, services) = (manifests.of_group("resource.k8s.io"), sound(manifests, namespace));
        let by_name = |it: InferNexService| ([it.namespace().unwrap_or_default(), it.name_any()], it);
        let linked = linked.into_iter().map(by_name).collect();
        Self { namespace, claims, given, services, stacks, linked }
    }

    fn linked_stack(&self, document: &Document<'_>) -> Option<&InferNexService> {
        self.linked.get(&document.name(self.namespace)).filter(|_| document.kind() == "LLMInferenceService")
    }

    fn check_linked(&self, source: &Document<'_>, stack: &InferNexService) -> Result<()> {
        match slipway_infernex_controller::render(stack, &self.given) {
            Err(problem) if !NOT_IN_THE_FILES.contains(&problem.reason()) => {
                bail!("{}: {}: {problem}", source.at("metadata.name"), problem.reason())
            }
            _ => Ok(()),
        }
    }

    fn check(&self, document: &Document<'_>, kind: &str) -> Result<Vec<String>> {
        let namespace = self.namespace;
        match kind {
            "VLLMService" => checked::<VllmService>(document, namespace, |it| {
                slipway_vllm_controller::render_with_claims(it, &self.claims).map(no_notes)
            }),
            "InferNexServiceConfig" => checked::<InferNexServiceConfig>(document, namespace, |it| {
                check_config(&it.spec.0).map(no_notes)
            }),
            "InferNexService" => {
                checked::<InferNexService>(
                    document,
                    namespace,
                    |it| match slipway_infernex_controller::render(it, &self.given) {
                        Err(problem) if NOT_IN_THE_FILES.contains(&problem.reason()) => {
                            Ok(vec![format!("only its schema is checked, as {}", problem.evidence())])
                        }
                        rendered => rendered.map(no_notes),
                    },
                )
            }
            "ModelGateway" => checked::<ModelGateway>(document, namespace, |it| {
                let (_, left_out) =
                    slipway_vllm_controller::render_gateway(it, &self.services, &self.stacks)?;
                Ok(left_out
                    .iter()
                    .map(|problem| format!("with only these files, {}", problem.evidence()))
                    .collect())
            }),
            _ => check_alone(document, kind, namespace),
        }
    }
}

fn sound<K: Kind>(manifests: &Manifests, namespace: &str) -> Vec<K> {
    let own = manifests.each().filter(|document| document.kind() == K::kind(&()));
    own.filter_map(|document| Some(document.decode::<K>().ok()?.placed(namespace).object)).collect()
}

fn no_notes<T>(_: T) -> Vec<String> {
    Vec::new()
}

fn checked<K: Kind>(
    document: &Document<'_>,
    namespace: &str,
    check: impl FnOnce(&K) -> Result<Vec<String>, Problem>,
) -> Result<Vec<String>> {
    let found: Found<K> = document.decode()?.placed(namespace);
    let notes = check_metadata(&found.object).and_then(|()| check(&found.object));
    let notes = notes.map_err(|problem| found.locate(&problem))?;
    Ok(notes.iter().map(|note| format!("{}: {note}", document.at("metadata.name"))).collect())
}

/// What the API server asks of every object.
fn check_metadata(object: &impl ResourceExt) -> Result<(), Problem> {
    let invalid = |field: &str, value: &str, fix: &'static str| {
        Err(Problem::new(
            "InvalidMetadata",
            format!("metadata.{field} is {:?}", format!("{value:.100}")),
            fix,
        ))
    };
    let (name, namespace) = (object.name_any(), object.namespace().unwrap_or_default());
    if !is_dns_name(&name) {
        return invalid(
            "name",
            &name,
            "use lower-case letters, digits, dashes and dots, with a letter or digit at each end",
        );
    }
    if !is_dns_name(&namespace) || namespace.contains('.') || namespace.len() > MAX_NAMESPACE_BYTES {
        return invalid("namespace", &namespace, "use at most 63 lower-case letters, digits and dashes");
    }
    match object.labels().iter().find(|(key, value)| !Labels::is_key(key) || !Labels::is_value(value)) {
        Some((key, value)) => invalid(
            &format!("labels[{key:.100}]"),
            value,
            "in a label's name and value, use at most 63 letters, digits, dashes, dots and underscores",
        ),
        None => Ok(()),
    }
}
