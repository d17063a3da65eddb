//! Takes AdmissionReviews over TLS.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri};
use axum::routing::post;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::FutureExt;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use kube::Client;
use rustls::ServerConfig;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::certificate::Certificate;
use super::issuer::Issuer;
use super::{Admission, Review, Task, Webhooks};
use crate::{ControllerFlags, Error};

const CONNECTIONS: usize = 128;
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(5);
/// Longer than the API server keeps an idle connection, so that it never meets a closing one.
const IDLE: Duration = Duration::from_secs(120);
/// The new object and the old, each as large as the API server takes.
const MOST_BYTES: usize = 7 << 20;

struct Server {
    webhooks: Webhooks,
    client: Client,
    namespaces: Vec<String>,
}

#[derive(Deserialize)]
struct Envelope {
    request: Request,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    uid: String,
    namespace: String,
    sub_resource: String,
    object: Value,
    old_object: Option<Value>,
}

pub(super) async fn start(
    webhooks: Webhooks,
    client: Client,
    flags: ControllerFlags,
) -> Result<Vec<Task>, Error> {
    let Some(address) = flags.webhook_addr else { return Ok(Vec::new()) };
    let certificate = flags.webhook_cert_dir.as_deref().map(Certificate::from_folder).transpose();
    let certificate = Arc::new(
        certificate
            .map_err(|error| Error::Webhooks(format!("{error}; check --webhook-cert-dir")))?
            .unwrap_or_default(),
    );
    let issuer = flags
        .webhook_cert_dir
        .is_none()
        .then(|| Issuer::new(&webhooks, &client, certificate.clone()).run().boxed());

    let listener = TcpListener::bind(address)
        .await
        .map_err(|error| Error::Webhooks(format!("{address}: {error}; choose another --webhook-addr")))?;
    #[allow(deprecated, reason = "ring is the only provider in this build")]
    let config = ServerConfig::builder().with_no_client_auth().with_cert_resolver(certificate);
    let server = Arc::new(Server { webhooks, client, namespaces: flags.watch_namespace });
    let routes =
        Router::new().fallback(post(answer)).layer(DefaultBodyLimit::max(MOST_BYTES)).with_state(server);
    Ok(issuer.into_iter().chain([accept(listener, Arc::new(config).into(), routes).boxed()]).collect())
}

async fn accept(listener: TcpListener, acceptor: TlsAcceptor, routes: Router) {
    let seats = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(seat) = seats.clone().acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (acceptor, service) = (acceptor.clone(), TowerToHyperService::new(routes.clone()));
        tokio::spawn(async move {
            let (_seat, _) = (seat, socket.set_nodelay(true));
            let stream = TokioIo::new(timeout(HANDSHAKE_PATIENCE, acceptor.accept(socket)).await.ok()?.ok()?);
            let mut http = hyper::server::conn::http1::Builder::new();
            http.timer(TokioTimer::new())
                .header_read_timeout(IDLE)
                .serve_connection(stream, service)
                .await
                .ok()
        });
    }
}

async fn answer(
    State(server): State<Arc<Server>>,
    uri: Uri,
    Json(Envelope { request }): Json<Envelope>,
) -> Result<Json<Value>, StatusCode> {
    let (_, reviewer) = server
        .webhooks
        .all
        .iter()
        .find(|(webhook, _)| webhook.path == uri.path())
        .ok_or(StatusCode::NOT_FOUND)?;
    let Request { uid, namespace, sub_resource, object, old_object } = request;
    let is_watched = server.namespaces.is_empty() || server.namespaces.contains(&namespace);
    let review =
        Review { namespace, object: object.clone(), old: old_object, is_status: sub_resource == "status" };
    let admission = if is_watched && object.is_object() {
        reviewer(server.client.clone(), review).await
    } else {
        Admission::Accept
    };

    let mut response = json!({ "uid": uid, "allowed": !matches!(admission, Admission::Refuse(_)) });
    match admission {
        Admission::Accept => {}
        Admission::Refuse(problem) => {
            response["status"] = json!({ "code": 400, "message": format!("{}: {problem}", problem.reason()) })
        }
        Admission::Amend(amended) => {
            response["patchType"] = "JSONPatch".into();
            response["patch"] =
                BASE64_STANDARD.encode(json_patch::diff(&object, &amended).to_string()).into();
        }
    }
    Ok(Json(json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response })))
}
