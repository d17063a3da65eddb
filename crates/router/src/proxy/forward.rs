//! Sends a request to one engine after another, until one gives a first byte.

use std::time::Instant;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response, StatusCode, header};
use http_body_util::{Either, Full};
use hyper::body::Incoming;

use super::headers::{self, Pins};
use super::{Answer, Relay};
use crate::pool::{Connection, Engine, Failure, Lease, Pool, Want};
use crate::refusal::Refusal;
use crate::request::{Ask, Route};
use crate::router::{Hold, Router};

/// A request that makes engines fail must not be tried on the whole fleet. One that never reached an engine may.
const MOST_FAILURES: usize = 3;

pub(super) struct Job<'a> {
    pub router: &'a Router,
    pub route: Route,
    pub head: Parts,
    pub ask: Ask,
    pub pins: Pins,
    pub arrived: Instant,
}

/// What a prefill engine has left for a decode engine.
pub(super) struct Prefilled {
    pub decode: Lease,
    pub body: Option<Bytes>,
}

pub(super) enum Fault {
    Unreachable(Failure),
    Broken(Failure),
}

impl<'a> Job<'a> {
    pub(super) async fn forward(&self, mut prefilled: Option<Prefilled>) -> Result<Answer, Refusal> {
        let (mut tried, mut failures, mut last_answer, mut hold) = (Vec::new(), 0, None, None);
        let mut erring = Vec::new();
        while failures < MOST_FAILURES {
            // The blocks may have been claimed by a first attempt, so a second computes the prompt itself.
            let (lease, body) = match prefilled.take() {
                Some(Prefilled { decode, body }) => (decode, body),
                None => match self.next_engine(&mut tried, &mut hold, last_answer.is_some()).await {
                    Ok(lease) => (lease, None),
                    Err(refusal) => {
                        if erring.len() == 1 {
                            self.blame(&erring);
                        }
                        return last_answer.ok_or(refusal);
                    }
                },
            };
            if body.is_none() {
                self.router.metrics.count_prompt(&self.ask.prefix, &lease);
            }
            let number = lease.number;
            match self.attempt(lease, body.unwrap_or_else(|| self.ask.body.clone())).await {
                Ok(answer) if answer.body().is_a_failure() => {
                    erring.push(number);
                    (failures, last_answer) = (failures + 1, Some(answer.map(Either::Left)));
                }
                Ok(answer) if self.ask.is_tied && answer.status() == StatusCode::NOT_FOUND => {
                    last_answer = Some(answer.map(Either::Left))
                }
                Ok(answer) => {
                    if self.route.generates() && answer.status().is_success() {
                        self.router.metrics.first_token.observe(self.arrived.elapsed().as_secs_f64());
                    }
                    self.blame(&erring);
                    return Ok(answer.map(Either::Left));
                }
                Err(fault) => failures += usize::from(matches!(fault, Fault::Broken(_))),
            }
            self.router.metrics.retries.inc();
            tried.push(number);
        }
        last_answer.ok_or_else(|| {
            Refusal::new(
                StatusCode::BAD_GATEWAY,
                "engine_failed",
                format!("{MOST_FAILURES} engines broke off before they answered"),
            )
        })
    }

    /// Not for an error that several engines give and none does better at, which is the request's own.
    fn blame(&self, erring: &[u64]) {
        for number in erring {
            self.router.engines.engines().iter().filter(|it| it.number == *number).for_each(|it| it.erred());
        }
    }

    /// With none to be had it waits, unless there is an engine's own answer to give.
    pub(super) async fn next_engine(
        &self,
        tried: &mut Vec<u64>,
        hold: &mut Option<Hold<'a>>,
        has_an_answer: bool,
    ) -> Result<Lease, Refusal> {
        let (router, pool) = (self.router, &self.router.engines);
        loop {
            // A pin that has failed is only a choice that has gone out of date.
            let among =
                self.pins.decode.as_ref().filter(|_| tried.is_empty() && hold.is_none()).map(|pin| &pin[..]);
            if let Some(lease) = router.choose(pool, &self.want(among, tried)).await? {
                return Ok(lease);
            }
            if among.is_some() {
                return Err(not_ours(pool));
            }
            let held = match hold.take() {
                Some(held) => held,
                None => router.hold(self.route.is_work() && !has_an_answer)?,
            };
            Box::pin(hold.insert(held).wait(pool)).await?;
            tried.clear();
        }
    }

    pub(super) fn want<'w>(&'w self, among: Option<&'w [String]>, tried: &'w [u64]) -> Want<'w> {
        Want { model: self.ask.model.as_deref(), prefix: &self.ask.prefix, among, tried }
    }

    /// vLLM sends a stream's head long before its first token, so the head is held back until then.
    async fn attempt(&self, lease: Lease, body: Bytes) -> Result<Response<Relay>, Fault> {
        let (connection, mut response) = self.exchange(&lease, body).await?;
        if self.router.is_crowded() {
            headers::detach(response.headers_mut());
        }
        Relay::begin(response, connection, lease, self.route, &self.router.metrics)
            .await
            .map_err(Fault::Broken)
    }

    pub(super) async fn exchange(
        &self,
        engine: &Engine,
        body: Bytes,
    ) -> Result<(Box<Connection>, Response<Incoming>), Fault> {
        // One that was idle may have been closed at the other end, which says nothing of the engine.
        if let Some(mut connection) = engine.idle_connection(Instant::now())
            && let Ok(response) = connection.send(self.request(engine, body.clone())).await
        {
            return Ok((connection, response));
        }
        let afresh = async {
            let mut connection = Connection::open(&engine.address).await.map_err(Fault::Unreachable)?;
            let response = connection.send(self.request(engine, body)).await.map_err(Fault::Broken)?;
            Ok((connection, response))
        };
        Box::pin(afresh)
            .await
            .inspect_err(|(Fault::Unreachable(why) | Fault::Broken(why))| engine.set_aside(&why.to_string()))
    }

    pub(super) fn request(&self, engine: &Engine, body: Bytes) -> Request<Full<Bytes>> {
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (self.head.method.clone(), self.head.uri.clone(), self.head.headers.clone());
        request.headers_mut().insert(header::HOST, engine.host.clone());
        request
    }
}

pub(super) fn not_ours(pool: &Pool) -> Refusal {
    Refusal::unavailable(
        "unknown_endpoint",
        format!("a header names an address that is not one of the ready {:?} pods", pool.role).to_lowercase(),
    )
}
