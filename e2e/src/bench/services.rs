//! Measures the VLLMService controller against a real API server, beside a bare client that makes
//! the same writes. No workload controller runs, so every service stays short of Ready.

use std::path::PathBuf;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use http::Method;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{PATIENCE, cpu_seconds, for_each, name, peak_mebibytes, send, spread};
use crate::workspace::{self, Profile};
use crate::{Lab, Operator, Options, runtime, wait_up_to};

const NAMESPACE: &str = "bench";
const SERVICES: &str = "/apis/aiinfra.example.com/v1alpha1/namespaces/bench/vllmservices";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/bench/deployments";
const CLUSTER_SERVICES: &str = "/api/v1/namespaces/bench/services";
const EDITS: usize = 50;
const RESTARTS: usize = 5;
const REST: Duration = Duration::from_secs(20);

/// What the controller wrote for one service, for the bare client to write again.
struct Writes {
    deployment: Value,
    service: Value,
    status: Value,
}

pub(super) fn run(count: usize, binary: Option<PathBuf>) -> Result<()> {
    let binary = binary.map_or_else(|| workspace::binary("vllm-controller", Profile::Release), Ok)?;
    let (ours, writes) = with_controller(binary, count)?;
    let bare = with_bare_client(count, &writes)?;
    println!(
        "\n{count} VLLMServices, on {} cores shared with the API server\n",
        std::thread::available_parallelism()?
    );
    println!("| | Slipway | Bare client |\n|---|---|---|");
    for (index, (name, figure)) in ours.iter().enumerate() {
        println!("| {name} | {figure} | {} |", bare.get(index).map_or("", String::as_str));
    }
    Ok(())
}

fn with_controller(binary: PathBuf, count: usize) -> Result<(Vec<(&'static str, String)>, Writes)> {
    let lab = lab_with(count)?;
    let operator = Operator::with_binary(&lab, "vllm-controller", binary)?;
    eprintln!("Converging");
    let started = Instant::now();
    let mut controller = operator.start()?;
    wait_up_to(PATIENCE, "every status", || {
        let written = controller.metric(r#"slipway_api_writes_total{kind="VLLMService",action="status""#)?;
        anyhow::ensure!(
            written >= count as f64 && controller.metric("slipway_queue_depth")? == 0.0,
            "{written} so far"
        );
        Ok(())
    })?;
    let cold_start = started.elapsed();
    let (cpu, cold_writes) = (cpu_seconds(&controller)?, controller.metric("slipway_api_writes_total")?);
    check_converged(&lab, count)?;

    eprintln!("Editing, resting and restarting");
    let edits =
        (0..EDITS).map(|edit| timed_edit(&lab, edit % count, 2 + edit, || Ok(()))).collect::<Result<_>>()?;
    // A second replica brings a disruption budget, which must not be counted against the first restart.
    timed_edit(&lab, count - 1, 99, || Ok(()))?;
    controller.wait_until_idle()?;
    let before_rest = controller.metric("slipway_api_writes_total")?;
    std::thread::sleep(REST);
    let at_rest = controller.metric("slipway_api_writes_total")? - before_rest;

    let (mut peak, mut after_restart, mut restart_writes) =
        (peak_mebibytes(&controller)?, Vec::new(), 0.0_f64);
    for restart in 0..RESTARTS {
        controller.stop()?;
        let mut next = None;
        // The last by name, which a queue without priorities would reach last.
        after_restart.push(timed_edit(&lab, count - 1, 100 + restart, || {
            operator.spawn().map(|spawned| next = Some(spawned))
        })?);
        controller = next.context("it was started")?;
        controller.wait_until_idle()?;
        // The edit itself takes a Deployment and a status.
        restart_writes = restart_writes.max(controller.metric("slipway_api_writes_total")? - 2.0);
        peak = peak.max(peak_mebibytes(&controller)?);
    }
    let figures = vec![
        ("Cold start until all have children and a status", format!("{:.1} s", cold_start.as_secs_f64())),
        ("Spec change to Deployment, median and worst of 50", spread(edits)),
        ("Writes in the cold start", cold_writes.to_string()),
        (
            "Spec change to Deployment from the start of the process, median and worst of 5 restarts",
            spread(after_restart),
        ),
        ("Peak resident memory", format!("{peak:.1} MiB")),
        ("CPU time in the cold start", format!("{cpu:.1} s")),
        ("Writes in 20 s of rest, the lease aside", at_rest.to_string()),
        ("Writes caused by a restart, the lease aside", restart_writes.to_string()),
    ];
    let sample = |collection: &str| lab.get(&format!("{collection}/{}", name(count - 2)));
    Ok((
        figures,
        Writes {
            deployment: sample(DEPLOYMENTS)?,
            service: sample(CLUSTER_SERVICES)?,
            status: sample(SERVICES)?["status"].take(),
        },
    ))
}

fn with_bare_client(count: usize, writes: &Writes) -> Result<Vec<String>> {
    let lab = lab_with(count)?;
    eprintln!("Making the same writes with a bare client");
    let (client, sampled) = (lab.client(), name(count - 2));
    let like = |object: &Value, index: usize| {
        let metadata = &object["metadata"];
        let mut spec = object["spec"].clone();
        spec.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|field, _| !field.starts_with("clusterIP")));
        let metadata = json!({ "name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"], "ownerReferences": metadata["ownerReferences"] });
        json!({ "apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": spec }).to_string().replace(&sampled, &name(index))
    };
    let started = Instant::now();
    for_each(count, async |index| {
        send(&client, Method::POST, DEPLOYMENTS, like(&writes.deployment, index)).await?;
        send(&client, Method::POST, CLUSTER_SERVICES, like(&writes.service, index)).await?;
        send(
            &client,
            Method::PATCH,
            &format!("{SERVICES}/{}/status", name(index)),
            json!({ "status": writes.status }).to_string(),
        )
        .await
    })?;
    let cold_start = started.elapsed();
    let edit = |edit: usize| {
        let (patch, started) = (json!({ "spec": { "replicas": 2 + edit } }), Instant::now());
        for collection in [SERVICES, DEPLOYMENTS] {
            lab.request(Method::PATCH, &format!("{collection}/{}", name(edit % count)), Some(&patch))?;
        }
        Ok(started.elapsed())
    };
    Ok(vec![
        format!("{:.1} s", cold_start.as_secs_f64()),
        spread((0..EDITS).map(edit).collect::<Result<_>>()?),
        (3 * count).to_string(),
    ])
}

/// A cluster with `count` copies of the reference service, and a bound claim for them.
fn lab_with(count: usize) -> Result<Lab> {
    eprintln!("Creating {count} VLLMServices");
    let lab = Lab::start(Options { workloads: false, audit: false, ..Options::default() })?;
    lab.kubectl(&["create", "namespace", NAMESPACE], "")?;
    lab.add_claim(NAMESPACE, "qwen-model-pvc", lab.folder())?;
    let reference =
        include_str!("../../fixtures/vllmservice-basic.yaml").rsplit("---\n").next().unwrap_or_default();
    let (reference, client) = (serde_saphyr::from_str::<Value>(reference)?, lab.client());
    for_each(count, async |index| {
        let mut service = reference.clone();
        service["metadata"] = json!({ "name": name(index) });
        send(&client, Method::POST, SERVICES, service.to_string()).await
    })?;
    Ok(lab)
}

/// The clock stops on the controller's own word, so that polling costs the API server nothing. This checks that word.
fn check_converged(lab: &Lab, count: usize) -> Result<()> {
    let all = lab.get(SERVICES)?;
    let is_done = |service: &&Value| {
        ["deploymentName", "serviceName"].iter().all(|field| service["status"][field].is_string())
    };
    let done = all["items"].as_array().into_iter().flatten().filter(is_done).count();
    anyhow::ensure!(done == count, "only {done} of {count} services have converged");
    Ok(())
}

/// From the start of a change to `spec.replicas`, through `meanwhile`, until a watch sees it on the Deployment.
fn timed_edit(
    lab: &Lab,
    index: usize,
    replicas: usize,
    meanwhile: impl FnOnce() -> Result<()>,
) -> Result<Duration> {
    let deployments: Api<Deployment> = Api::namespaced(lab.client(), NAMESPACE);
    let name = name(index);
    let this_one = WatchParams::default().fields(&format!("metadata.name={name}"));
    let events = runtime().block_on(async {
        deployments
            .watch(&this_one, &deployments.get(&name).await?.resource_version().unwrap_or_default())
            .await
    })?;
    // The watch has taken our connection, and a handshake is no part of what is measured.
    lab.get("/version")?;
    let started = Instant::now();
    lab.request(
        Method::PATCH,
        &format!("{SERVICES}/{name}"),
        Some(&json!({ "spec": { "replicas": replicas } })),
    )?;
    meanwhile()?;
    runtime().block_on(async {
        let mut events = pin!(events);
        loop {
            if let WatchEvent::Modified(deployment) =
                events.try_next().await?.context("the change never reached the Deployment")?
                && deployment.spec.and_then(|spec| spec.replicas) == Some(replicas as i32)
            {
                return Ok(started.elapsed());
            }
        }
    })
}
