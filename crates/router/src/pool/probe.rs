//! Follows which models an engine serves, and finds out when one that was set aside is well again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header};
use serde::Deserialize;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::engine::Health;
use super::{Connection, Engine, Failure};

const PERIOD: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_secs(2);
/// Fewer may mean only that it is busy.
const SILENCES_IN_A_ROW: u32 = 4;
const SHORTEST_REST: Duration = Duration::from_millis(250);
const MOST_BYTES: usize = 16 << 20;

#[derive(Deserialize)]
struct Models {
    data: Vec<Model>,
}

#[derive(Deserialize)]
struct Model {
    id: String,
}

pub(super) async fn run(engine: Arc<Engine>, changed: Arc<Notify>) {
    let key = std::env::var("VLLM_API_KEY")
        .ok()
        .and_then(|key| HeaderValue::from_str(&format!("Bearer {key}")).ok());
    let headers: HeaderMap = key.into_iter().map(|key| (header::AUTHORIZATION, key)).collect();
    let mut silences = 0;
    loop {
        let (started, was_aside) = (Instant::now(), engine.known.lock().health == Health::Aside);
        if was_aside {
            // An engine may pass its health check and still fail every request.
            sleep(SHORTEST_REST * (1 << engine.errors().min(6))).await;
        }
        let found = timeout(PATIENCE, look(&engine, &headers, was_aside)).await;
        silences = if found.is_err() { silences + 1 } else { 0 };
        match found {
            Ok(Ok(models)) => {
                let mut known = engine.known.lock();
                known.models = models.or(known.models.take());
                if was_aside || known.health == Health::Unknown {
                    known.health = Health::Well;
                    tracing::info!(engine = engine.address, "in use");
                }
            }
            Ok(Err(failure)) => engine.set_aside(&failure.to_string()),
            Err(_) if engine.is_well() && silences < SILENCES_IN_A_ROW => {}
            Err(_) => engine.set_aside("it does not answer"),
        }
        engine.known.lock().looked = started;
        changed.notify_waiters();
        if engine.is_well() && silences == 0 {
            _ = timeout(PERIOD, engine.look.notified()).await;
        }
        engine.close_old_connections();
    }
}

async fn look(engine: &Engine, headers: &HeaderMap, was_aside: bool) -> Result<Option<Vec<String>>, Failure> {
    // vLLM lists its models even when its core has died.
    if was_aside && engine.get("/health", headers).await?.status().is_server_error() {
        return Err("its health check fails".into());
    }
    let answer = engine.get("/v1/models", headers).await?;
    let models = serde_json::from_slice::<Models>(answer.body())
        .ok()
        .filter(|models| answer.status() == StatusCode::OK && !models.data.is_empty());
    Ok(models.map(|models| models.data.into_iter().map(|model| model.id).collect()))
}

impl Engine {
    /// On a connection of its own.
    pub(crate) async fn get(
        &self,
        path: &'static str,
        headers: &HeaderMap,
    ) -> Result<Response<Bytes>, Failure> {
        let mut request = Request::get(path).body(Default::default())?;
        request.headers_mut().clone_from(headers);
        request.headers_mut().insert(header::HOST, self.host.clone());
        let mut connection = Connection::open(&self.address).await?;
        let (head, body) = connection.send(request).await?.into_parts();
        Ok(Response::from_parts(head, connection.read_whole(body, MOST_BYTES).await?))
    }
}
