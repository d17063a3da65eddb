//! Listens for agents, on every replica.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::routing::post;
use axum::{Json, Router};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use jiff::Timestamp;
use kube::Client;
use slipway_gpu_host::Finding;
use slipway_gpu_host::protocol::{MOST_BYTES, Message, Orders, PATH};
use slipway_reconcile::Waker;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::identity::{Identities, Refusal};
use super::{Heard, certificate};
use crate::Shared;

const CONNECTIONS: usize = 128;
const CONNECTION_LIFE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(2);
const TIDYING: Duration = Duration::from_secs(300);

struct Server {
    shared: Arc<Shared>,
    identities: Identities,
    reports: Waker,
}

pub(crate) async fn serve(shared: Arc<Shared>, client: Client, reports: Waker) {
    let settings = &shared.settings;
    // Nodes are judged without agents meanwhile.
    let (acceptor, listener) = loop {
        let prepare = async {
            let (pem, acceptor) = certificate::load_or_make(&client, &settings.agent_namespace).await?;
            let listener = TcpListener::bind(settings.intake_addr).await?;
            _ = shared.intake.certificate.set(pem);
            anyhow::Ok((acceptor, listener))
        };
        match prepare.await {
            Ok(prepared) => break prepared,
            Err(error) => {
                tracing::warn!(address = %settings.intake_addr, "cannot listen for agents; will retry: {error:#}")
            }
        }
        sleep(RETRY).await;
    };
    let server = Arc::new(Server { shared: shared.clone(), identities: Identities::new(client), reports });
    server.wake_policies();
    let (routes, seats) = (
        Router::new().route(PATH, post(report)).with_state(server.clone()),
        Arc::new(Semaphore::new(CONNECTIONS)),
    );
    let accept = async {
        while let Ok(seat) = seats.clone().acquire_owned().await {
            let Ok((socket, _)) = listener.accept().await else {
                sleep(RETRY / 10).await;
                continue;
            };
            let (acceptor, service) = (acceptor.clone(), TowerToHyperService::new(routes.clone()));
            tokio::spawn(timeout(CONNECTION_LIFE, async move {
                let (_seat, _) = (seat, socket.set_nodelay(true));
                let stream = TokioIo::new(acceptor.accept(socket).await.ok()?);
                hyper::server::conn::http1::Builder::new()
                    .keep_alive(false)
                    .max_buf_size(MOST_BYTES / 4)
                    .serve_connection(stream, service)
                    .await
                    .ok()
            }));
        }
    };
    let tidy = async {
        loop {
            sleep(TIDYING).await;
            server.identities.forget_old();
            shared.intake.forget_unless(|node| shared.cluster.nodes.peek(node).is_some());
        }
    };
    let stand_by = async {
        loop {
            sleep(RETRY / 4).await;
            if !server.reports.leads() {
                shared.intake.forget_unless(|_| false);
            }
        }
    };
    tokio::select! {
        () = stand_by => {}
        () = accept => {}
        () = tidy => {}
    }
}

async fn report(State(server): State<Arc<Server>>, request: Request) -> Result<Json<Orders>, Refusal> {
    let (shared, header) = (&server.shared, request.headers().get(header::AUTHORIZATION));
    let token = header
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "))
        .ok_or((StatusCode::UNAUTHORIZED, "there is no token"))?
        .to_owned();
    let key = server.identities.node_of(&token, shared).await?;
    let node =
        shared.cluster.nodes.peek(&key).ok_or((StatusCode::FORBIDDEN, "the pod's node does not exist"))?;
    let body = axum::body::to_bytes(request.into_body(), MOST_BYTES)
        .await
        .map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, "the report is too large"))?;
    let message: Message =
        serde_json::from_slice(&body).map_err(|_| (StatusCode::BAD_REQUEST, "this is not a report"))?;

    // A standby misses what the leader is told, so what it heard could be out of date when it leads.
    if !server.reports.leads() {
        return Err((StatusCode::MISDIRECTED_REQUEST, "this replica is a standby"));
    }
    if let Some(mut survey) = message.survey {
        survey.links.iter_mut().flatten().for_each(|it| *it = Finding::new(it.reason, &it.evidence, &it.fix));
        let heard = Heard { node_uid: node.uid.clone(), survey: Arc::new(survey), at: Timestamp::now() };
        let before = shared.intake.hear(&key, heard.clone());
        if before.as_ref().and_then(|it| it.survey.vendor) != heard.survey.vendor
            && shared.cluster.reports.peek(&key).is_none()
        {
            server.wake_policies();
        }
        let was_silent = |before: &Heard| {
            heard.at.duration_since(before.at).as_secs() >= shared.settings.agent_silence.into()
        };
        if before.is_none_or(|before| {
            before.survey != heard.survey || before.node_uid != node.uid || was_silent(&before)
        }) {
            server.reports.wake(key);
        }
    }
    Ok(Json(Orders { runtime: node.runtime.to_string(), pause_smi: node.change_under_way().is_some() }))
}

impl Server {
    fn wake_policies(&self) {
        if let Some(waker) = self.shared.intake.policies.get() {
            self.shared.cluster.policies.peek_all().into_iter().for_each(|policy| waker.wake(policy.key));
        }
    }
}
