//! Has a prefill engine compute the prompt, and tells a decode engine where to fetch it.

use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;

use super::Answer;
use super::forward::{Job, Prefilled, not_ours};
use crate::pool::Lease;
use crate::refusal::Refusal;
use crate::request::{Fields, KV_TRANSFER, REQUEST_ID};

const FOR_PREFILL: &str = r#"{"do_remote_decode":true,"do_remote_prefill":false}"#;
/// A very long prompt behind a queue can take minutes.
const PATIENCE: Duration = Duration::from_secs(300);
/// It lists the prompt's blocks, and may echo the prompt.
const MOST_ANSWER_BYTES: usize = 16 << 20;

pub(super) async fn run(mut job: Job<'_>) -> Result<Answer, Refusal> {
    // Engines match the two legs by it.
    if let Ok(id) = HeaderValue::try_from(format!("{:032x}", fastrand::u128(..))) {
        job.head.headers.entry(REQUEST_ID).or_insert(id);
    }
    // First, since blocks that nobody claims are soon freed.
    let decode = job.next_engine(&mut Vec::new(), &mut None, false).await?;
    let Some(prefill) = choose(&job).await? else {
        return job.forward(Some(Prefilled { decode, body: None })).await;
    };

    let metrics = &job.router.metrics;
    let body = tokio::time::timeout(PATIENCE, compute(&job, &prefill)).await.ok().flatten();
    match body {
        Some(_) => {
            metrics.hand_offs.inc();
            metrics.count_prompt(&job.ask.prefix, &prefill);
        }
        None => drop(metrics.failed_prefills.inc()),
    }
    drop(prefill);
    job.forward(Some(Prefilled { decode, body })).await
}

/// A pinned decode engine with no prefill engine beside it means that the picker wants none.
async fn choose(job: &Job<'_>) -> Result<Option<Lease>, Refusal> {
    match (&job.pins.decode, job.pins.prefill.as_ref().zip(job.router.prefills.as_ref())) {
        (None, _) => Ok(job.router.prefill_for(job.route, &job.ask).await),
        (Some(_), None) => Ok(None),
        (Some(_), Some((pin, pool))) => job
            .router
            .choose(pool, &job.want(Some(pin), &[]))
            .await
            .ok()
            .flatten()
            .map(Some)
            .ok_or_else(|| not_ours(pool)),
    }
}

/// Gives the body for decode. With `None` decode computes the prompt, and gives any error that is the client's.
async fn compute(job: &Job<'_>, prefill: &Lease) -> Option<Bytes> {
    let fields = Fields::parse(&job.ask.body).ok()?;
    let one_if_given = |name| (name, fields.get(name).map(|_| "1"));
    let changes = [
        ("stream", Some("false")),
        ("stream_options", None),
        ("max_tokens", Some("1")),
        one_if_given("max_completion_tokens"),
        one_if_given("min_tokens"),
        (KV_TRANSFER, Some(FOR_PREFILL)),
    ];
    let (mut connection, response) = job.exchange(prefill, fields.rewritten(&changes)).await.ok()?;
    let status = response.status();
    let answer = connection.read_whole(response.into_body(), MOST_ANSWER_BYTES).await;
    if status.is_server_error() || answer.is_err() {
        prefill.erred();
        return None;
    }
    prefill.answered();
    connection.rest();
    prefill.keep(connection);
    let answer = answer.ok().filter(|_| status.is_success())?;
    let parameters = Fields::parse(&answer).ok()?.get(KV_TRANSFER)?;
    Some(fields.rewritten(&[(KV_TRANSFER, Some(parameters))]))
}
