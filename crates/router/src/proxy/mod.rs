//! The HTTP proxy: one request, from a client's first byte to an engine's last.

mod client;
mod forward;
mod hand_off;
mod headers;
mod merged;
mod realtime;
mod relay;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::listener::{self, READ_BUFFER_BYTES};
use crate::refusal::Refusal;
use crate::request::{Ask, Buffer, Route};
use crate::router::Router;
use client::Client;
use forward::Job;
use relay::Relay;

type Answer = Response<Either<Relay, Full<Bytes>>>;

pub(crate) async fn start(router: &Arc<Router>, tasks: &mut JoinSet<()>) -> Result<()> {
    if let Some(address) = router.flags.listen() {
        tasks.spawn(listener::accept(router.clone(), listener::bind(address, "--listen")?, serve));
    }
    Ok(())
}

async fn serve(router: Arc<Router>, mut socket: TcpStream, is_past_the_limit: bool) -> std::io::Result<()> {
    if is_past_the_limit {
        let body = Refusal::unavailable(
            "too_many_connections",
            "the router has all the clients that --max-connections allows",
        )
        .body();
        let head = format!(
            "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        socket.write_all((head + &body).as_bytes()).await?;
        return client::linger(&mut socket).await.map(drop);
    }
    let patience = router.flags.client_timeout();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(patience)
        .max_buf_size(READ_BUFFER_BYTES)
        .auto_date_header(false);
    // Boxed, so that a stream does not keep the memory that finding its engine took.
    let service = service_fn(|request| Box::pin(handle(&router, request)));
    let mut connection = http
        .serve_connection(TokioIo::new(Client::new(socket, patience, router.is_crowded())), service)
        .with_upgrades();
    listener::until_drained(&router, &mut connection, |mut connection| {
        std::pin::Pin::new(&mut **connection).graceful_shutdown()
    })
    .await;
    match connection.into_parts().filter(|_| !router.is_leaving()) {
        Some(parts) => client::linger(&mut parts.io.into_inner().socket).await.map(drop),
        None => Ok(()),
    }
}

async fn handle(router: &Arc<Router>, request: Request<Incoming>) -> Result<Answer, Infallible> {
    let mut answer = answer(router, request).await.unwrap_or_else(|refusal| refused(&refusal));
    router.metrics.count_answer(answer.status());
    // Clients then move to another replica between two requests, and not in the middle of one.
    if router.is_leaving() && answer.status() != StatusCode::SWITCHING_PROTOCOLS {
        answer.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(answer)
}

async fn answer(router: &Arc<Router>, request: Request<Incoming>) -> Result<Answer, Refusal> {
    let arrived = Instant::now();
    let (mut head, body) = request.into_parts();
    let route = Route::of(&head.method, head.uri.path())?;
    let mut buffer = router.budget.buffer(body.size_hint().exact())?;

    tokio::time::timeout_at((arrived + router.flags.client_timeout()).into(), read(body, &mut buffer))
        .await
        .map_err(|_| Refusal::too_slow())??;
    if router.is_crowded() {
        buffer.detach();
        headers::detach(&mut head.headers);
        head.uri = head.uri.to_string().parse().unwrap_or(head.uri);
    }
    let ask = Ask::read(route, head.uri.query(), buffer.take(), &router.flags)?;
    let pins = headers::prepare(&mut head, route)?;
    let job = Job { router, route, head, ask, pins, arrived };
    match route {
        Route::Health => merged::health(router),
        Route::Models => Box::pin(merged::models(&job)).await,
        Route::Metrics => Ok(Box::pin(merged::metrics(router)).await),
        Route::Realtime => Box::pin(realtime::connect(job)).await,
        Route::Completion if router.prefills.is_some() => Box::pin(hand_off::run(job)).await,
        _ => job.forward(None).await,
    }
}

async fn read(mut body: Incoming, buffer: &mut Buffer<'_>) -> Result<(), Refusal> {
    while !body.is_end_stream()
        && let Some(frame) = body.frame().await
    {
        let frame = frame.map_err(|_| Refusal::incomplete())?;
        frame.into_data().map_or(Ok(()), |piece| buffer.push(piece))?;
    }
    Ok(())
}

fn refused(refusal: &Refusal) -> Answer {
    let mut answer = own(refusal.status, "application/json", refusal.body());
    if refusal.is_passing() {
        answer.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    }
    answer
}

fn own(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Answer {
    let mut answer = Response::new(Either::Right(Full::new(body.into())));
    *answer.status_mut() = status;
    answer.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    answer
}
