//! The kubelet's endpoint behind `kubectl logs`.

use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::routing::get;
use futures::StreamExt;

use super::Host;
use crate::process::tail;

/// The log of each run of one container, oldest first.
#[derive(Clone, Debug, Default)]
pub(super) struct Logs {
    pub runs: Vec<PathBuf>,
    pub is_waiting: bool,
}

pub(super) fn routes(host: Arc<Host>) -> Router {
    Router::new().route("/containerLogs/{namespace}/{pod}/{container}", get(serve)).with_state(host)
}

async fn serve(
    State(host): State<Arc<Host>>,
    Path(key): Path<[String; 3]>,
    RawQuery(query): RawQuery,
) -> Result<Body, (StatusCode, &'static str)> {
    let query = query.unwrap_or_default();
    let option = |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
    let logs = host.logs.lock().get(&key).cloned().unwrap_or_default();
    // While a container waits to restart, its last run is both the current and the previous one.
    let skip = usize::from(option("previous") == Some("true") && !logs.is_waiting);
    let path = logs
        .runs
        .iter()
        .rev()
        .nth(skip)
        .cloned()
        .ok_or((StatusCode::BAD_REQUEST, "no such run of the container"))?;
    let length = path.metadata().map_or(0, |file| file.len());
    let start = tail(&path, option("tailLines").and_then(|lines| lines.parse().ok()).unwrap_or(usize::MAX));
    if option("follow") != Some("true") {
        return Ok(start.into());
    }
    let more = futures::stream::unfold((path, length), |(path, offset)| async move {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let (mut file, mut bytes) = (std::fs::File::open(&path).ok()?, Vec::new());
        let count = file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_to_end(&mut bytes)).ok()?;
        Some((bytes, (path, offset + count as u64)))
    });
    Ok(Body::from_stream(
        futures::stream::iter([start.into_bytes()]).chain(more).map(Ok::<_, std::io::Error>),
    ))
}
