//! What a router costs: engines that answer at once, and clients that never pause.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::http::{self, Answer, COMPLETION, Client, MODEL, text};

const PROMPTS: u64 = 500;
const BEGINNINGS: u64 = 20;
const EVENTS: usize = 16;
const EVENT: &str = "data: {\"id\":\"cmpl-1\",\"object\":\"text_completion\",\"model\":\"simulated\",\"choices\":[{\"index\":0,\"text\":\" ramp\",\"finish_reason\":null}]}\n\n";

#[derive(clap::Args)]
pub(crate) struct Engines {
    #[arg(required = true)]
    addresses: Vec<SocketAddr>,
    /// Before each event of a stream.
    #[arg(long, default_value_t = 0)]
    pause_ms: u64,
}

impl Engines {
    pub(crate) async fn run(self) -> Result<()> {
        let pause = Duration::from_millis(self.pause_ms);
        for address in self.addresses {
            http::serve(address, move |body| async move {
                if asks_for_a_stream(&body) { events(pause) } else { http::whole(COMPLETION) }
            })?;
        }
        std::future::pending().await
    }
}

/// Without parsing, which would cost the machine more than the router does. The field is near one end.
fn asks_for_a_stream(body: &[u8]) -> bool {
    const SIGN: &[u8] = b"\"stream\":true";
    let reach = body.len().min(600);
    [&body[..reach], &body[body.len() - reach..]]
        .iter()
        .any(|end| end.windows(SIGN.len()).any(|window| window == SIGN))
}

/// Each is written by itself, as an engine's are.
fn events(pause: Duration) -> Answer {
    let events =
        stream::iter([EVENT; EVENTS].into_iter().chain(["data: [DONE]\n\n"])).then(move |event| async move {
            if pause.is_zero() {
                tokio::task::yield_now().await
            } else {
                sleep(pause).await
            }
            Ok(Frame::data(Bytes::from(event)))
        });
    http::typed("text/event-stream", StreamBody::new(events).boxed_unsync())
}

#[derive(clap::Args)]
pub(crate) struct Clients {
    /// Connections are shared out among these.
    #[arg(required = true)]
    targets: Vec<SocketAddr>,
    #[arg(long)]
    connections: usize,
    #[arg(long)]
    prompt_bytes: usize,
    #[arg(long)]
    stream: bool,
    #[arg(long)]
    seconds: f64,
}

impl Clients {
    pub(crate) async fn run(self) -> Result<()> {
        let shared = self.prompt_bytes * 3 / 4;
        let body = |number| {
            let prompt =
                text(number % BEGINNINGS, shared) + &text(PROMPTS + number, self.prompt_bytes - shared);
            Bytes::from(
                json!({ "model": MODEL, "prompt": prompt, "max_tokens": EVENTS, "stream": self.stream })
                    .to_string(),
            )
        };
        let bodies: Arc<[Bytes]> = (0..PROMPTS).map(body).collect();
        let mut connections = Vec::new();
        for target in self.targets.iter().cycle().take(self.connections) {
            connections.push((*target, Client::connect(*target).await?));
        }

        let (started, mut clients) = (Instant::now(), JoinSet::new());
        let deadline = started + Duration::from_secs_f64(self.seconds);
        for (index, (target, mut client)) in connections.into_iter().enumerate() {
            let bodies = bodies.clone();
            clients.spawn(async move {
                let (mut times, mut failures) = (Vec::new(), 0_u64);
                for body in bodies.iter().cycle().skip(index * 7).take_while(|_| Instant::now() < deadline) {
                    let sent = Instant::now();
                    match client.complete(body.clone()).await {
                        Ok(()) => times.push(sent.elapsed()),
                        Err(_) => (client, failures) = (Client::connect(target).await?, failures + 1),
                    }
                }
                anyhow::Ok((times, failures))
            });
        }
        let (mut times, mut failures) = (Vec::new(), 0);
        for ended in clients.join_all().await {
            let (more, failed) = ended?;
            times.extend(more);
            failures += failed;
        }
        times.sort();
        let millis =
            |share: usize| times.get(times.len() * share / 100).map_or(0.0, |time| time.as_secs_f64() * 1e3);
        println!(
            "{}",
            json!({ "requests": times.len(), "failures": failures, "seconds": started.elapsed().as_secs_f64(), "p50": millis(50), "p99": millis(99) })
        );
        Ok(())
    }
}
