//! The routes that speak for the whole pool.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{HeaderMap, Response, StatusCode};
use serde_json::{Value, json};

use super::forward::Job;
use super::{Answer, own};
use crate::pool::{Engine, Role};
use crate::refusal::Refusal;
use crate::router::Router;

const PATIENCE: Duration = Duration::from_secs(5);
const AT_ONCE: usize = 16;

pub(super) fn health(router: &Router) -> Result<Answer, Refusal> {
    match router.pools().find(|pool| !pool.engines().iter().any(|engine| engine.is_well())) {
        Some(pool) => {
            Err(Refusal::unavailable("no_engine", format!("no {:?} pod is ready", pool.role).to_lowercase()))
        }
        None => Ok(own(StatusCode::OK, "text/plain", "")),
    }
}

/// Engines are asked with the client's own key, and one stands for all that serve the same.
pub(super) async fn models(job: &Job<'_>) -> Result<Answer, Refusal> {
    let (mut engines, mut lists) = (job.router.engines.engines(), HashSet::new());
    engines.retain(|engine| engine.is_well() && engine.models().is_none_or(|models| lists.insert(models)));
    let answers = ask_each(engines, "/v1/models", &job.head.headers).await;
    let read = answers.iter().filter_map(|(_, answer)| serde_json::from_slice::<Value>(answer.body()).ok());
    let mut ids = HashSet::new();
    let models: Vec<_> = read
        .filter_map(|list| list.get("data")?.as_array().cloned())
        .flatten()
        .filter(|model| ids.insert(model["id"].to_string()))
        .collect();
    match models.is_empty() {
        // One engine's answer says why.
        true => job.forward(None).await,
        false => Ok(own(
            StatusCode::OK,
            "application/json",
            json!({ "object": "list", "data": models }).to_string(),
        )),
    }
}

/// Every engine's series, told apart by the labels `pod_address` and `role`.
pub(super) async fn metrics(router: &Router) -> Answer {
    let mut families = Families::default();
    for pool in router.pools().filter(|pool| pool.role != Role::Proxy) {
        for (engine, answer) in ask_each(pool.engines(), "/metrics", &HeaderMap::new()).await {
            let labels = format!(
                "pod_address=\"{}\",role=\"{}\"",
                engine.address,
                format!("{:?}", pool.role).to_lowercase()
            );
            families.add(&String::from_utf8_lossy(answer.body()), &labels);
        }
    }
    own(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", families.text())
}

/// Gives the answers that are a success.
async fn ask_each(
    engines: Vec<Arc<Engine>>,
    path: &'static str,
    headers: &HeaderMap,
) -> Vec<(Arc<Engine>, Response<Bytes>)> {
    let ask = |engine: Arc<Engine>| async move {
        let answer = tokio::time::timeout(PATIENCE, engine.get(path, headers)).await.ok()?.ok()?;
        answer.status().is_success().then_some((engine, answer))
    };
    let answers: Vec<_> = stream::iter(engines).map(ask).buffered(AT_ONCE).collect().await;
    answers.into_iter().flatten().collect()
}

/// Prometheus wants a family's comments once, and its series together.
#[derive(Default)]
struct Families(BTreeMap<String, Family>);

#[derive(Default)]
struct Family {
    comments: Vec<String>,
    series: String,
}

impl Families {
    fn add(&mut self, scrape: &str, labels: &str) {
        let mut declared = "";
        for line in scrape.lines() {
            if let Some(comment) = line.strip_prefix("# HELP ").or(line.strip_prefix("# TYPE ")) {
                declared = comment.split(' ').next().unwrap_or_default();
                let comments = &mut self.0.entry(declared.to_owned()).or_default().comments;
                if comments.iter().all(|known| known[..6] != line[..6]) {
                    comments.push(format!("{line}\n"));
                }
            } else if let Some(end) = line.find(['{', ' ']).filter(|_| !line.starts_with('#')) {
                let (name, rest) = line.split_at(end);
                let family = if !declared.is_empty() && name.starts_with(declared) { declared } else { name };
                self.0.entry(family.to_owned()).or_default().series += &match rest.strip_prefix('{') {
                    Some(theirs) => format!("{name}{{{labels},{theirs}\n"),
                    None => format!("{name}{{{labels}}}{rest}\n"),
                };
            }
        }
    }

    fn text(self) -> String {
        self.0.into_values().flat_map(|family| family.comments.into_iter().chain([family.series])).collect()
    }
}
