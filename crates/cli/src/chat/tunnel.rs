//! One HTTP request to a pod, through the API server's port forwarding. No local port is opened.
//!
//! The API server's proxy would be simpler, but it takes the `Authorization` header for itself.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use http::{Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::client::ConfigExt;
use kube::{Api, Config};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use super::target::Target;
use crate::cluster::{TIMEOUT, explained};
use crate::listing::Kind;

const MAX_BODY_BYTES: usize = 8 << 20;

/// The error for a response that is no success.
#[derive(Debug)]
pub(super) struct Refusal {
    pub status: StatusCode,
    message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

/// Sends a POST with `body`, or a GET without one. Returns the body of a successful response.
pub(super) async fn send(target: &Target, path: &str, body: Option<&Value>) -> Result<Incoming> {
    let mut request = Request::builder().method(if body.is_some() { "POST" } else { "GET" }).uri(path);
    request = request.header(header::HOST, "localhost").header(header::CONTENT_TYPE, "application/json");
    if let Some(value) = &target.authorization {
        request = request.header(header::AUTHORIZATION, value);
    }
    let request = request.body(Full::from(body.map(Value::to_string).unwrap_or_default()))?;

    let open = async {
        let (pod, port) = target.pod().await?;
        let pods = Api::<Pod>::namespaced(target.client.clone(), &target.namespace);
        let forwarded = pods.portforward(&pod, &[port]).await.map_err(explained);
        let mut forwarder = forwarded.with_context(|| format!("cannot forward a port of the pod {pod}"))?;
        anyhow::Ok((forwarder.take_stream(port).context("the port was not forwarded")?, forwarder, pod))
    };
    let opened = tokio::time::timeout(TIMEOUT, open).await;
    let (stream, _forwarder, pod) = opened.context("the cluster did not answer")??;
    let exchanged = match target.has_tls {
        true => {
            async { exchange(connector()?.connect("localhost".try_into()?, stream).await?, request).await }
                .await
        }
        false => exchange(stream, request).await,
    };
    let (head, body) = exchanged.with_context(|| format!("the pod {pod} did not answer"))?.into_parts();
    if head.status.is_success() {
        return Ok(body);
    }
    let body = whole(body).await.unwrap_or_default();
    let said = serde_json::from_slice(&body).ok().and_then(|json| message(&json));
    let hint = match head.status {
        StatusCode::UNAUTHORIZED if target.kind == Kind::Gateway => {
            "; set SLIPWAY_API_KEY to a tenant's key, as slipway key TENANT --apply prints it"
        }
        StatusCode::UNAUTHORIZED => "; set SLIPWAY_API_KEY to the key that its engines have",
        _ => "",
    };
    let said = said.unwrap_or(String::from_utf8_lossy(&body).into());
    let message = format!("{target} answered {}: {said:.1000}{hint}", head.status);
    Err(anyhow::Error::msg(Refusal { status: head.status, message }))
}

pub(super) async fn whole(body: Incoming) -> Result<Bytes> {
    Ok(Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(|error| anyhow!(error))?.to_bytes())
}

/// An error's message, in the shapes that vLLM's versions and the router give it.
pub(super) fn message(json: &Value) -> Option<String> {
    [&json["error"]["message"], &json["error"], &json["message"]]
        .into_iter()
        .find_map(Value::as_str)
        .map(String::from)
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
) -> Result<Response<Incoming>> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?)
}

/// A connector that accepts any certificate. The API server, whose certificate was checked, has already chosen the pod.
fn connector() -> Result<TlsConnector> {
    let mut config = Config::new(Uri::from_static("https://localhost"));
    (config.accept_invalid_certs, config.root_cert) = (true, Some(Vec::new()));
    Ok(Arc::new(config.rustls_client_config()?).into())
}
