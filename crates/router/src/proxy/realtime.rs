//! A WebSocket, joined to one engine for its whole life.

use std::time::Duration;

use http::{Response, StatusCode};
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::Incoming;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{self, AsyncWriteExt};

use super::forward::Job;
use super::{Answer, headers};
use crate::pool::{Connection, Engine, Failure};
use crate::refusal::Refusal;

const MOST_REFUSAL_BYTES: usize = 1 << 20;
/// For the other side to read what is left, and close too.
const LINGER: Duration = Duration::from_secs(2);

pub(super) async fn connect(mut job: Job<'_>) -> Result<Answer, Refusal> {
    let client = job
        .head
        .extensions
        .remove::<OnUpgrade>()
        .ok_or_else(|| Refusal::invalid("not_a_websocket", "this path takes only a WebSocket"))?;
    let (mut tried, mut hold) = (Vec::new(), None);
    let (lease, mut response) = loop {
        let lease = job.next_engine(&mut tried, &mut hold, false).await?;
        match open(&job, &lease).await {
            Ok(response) => break (lease, response),
            Err(why) => lease.set_aside(&why.to_string()),
        }
        tried.push(lease.number);
    };
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        let (mut head, body) = response.into_parts();
        let body = Limited::new(body, MOST_REFUSAL_BYTES)
            .collect()
            .await
            .map_err(|_| Refusal::new(StatusCode::BAD_GATEWAY, "engine_failed", "the engine broke off"))?;
        headers::prepare_answer(&mut head.headers);
        return Ok(Response::from_parts(head, Either::Right(Full::new(body.to_bytes()))));
    }
    let engine = hyper::upgrade::on(&mut response);
    job.router.connections.spawn(async move {
        let (_lease, (client, engine)) = (lease, tokio::try_join!(client, engine).ok()?);
        join(client, engine).await.ok()
    });
    Ok(response.map(|_| Either::Right(Full::default())))
}

/// Until either side closes.
async fn join(client: Upgraded, engine: Upgraded) -> io::Result<()> {
    let pass = async |mut from: io::ReadHalf<_>, mut to: io::WriteHalf<_>| {
        io::copy(&mut from, &mut to).await?;
        to.shutdown().await?;
        tokio::time::sleep(LINGER).await;
        Ok(())
    };
    let [client, engine] = [client, engine].map(|side| io::split(TokioIo::new(side)));
    tokio::select! {
        ended = pass(client.0, engine.1) => ended,
        ended = pass(engine.0, client.1) => ended,
    }
}

async fn open(job: &Job<'_>, engine: &Engine) -> Result<Response<Incoming>, Failure> {
    let (mut sender, driver) = Connection::handshake(&engine.address).await?;
    tokio::spawn(driver.with_upgrades());
    Ok(sender.send_request(job.request(engine, Default::default())).await?)
}
