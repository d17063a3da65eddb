//! How well a router hits the cache: Mooncake's trace, sped up, over simulated engines.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::cache::Cache;
use crate::http::{self, COMPLETION, Client, MODEL, text};

const BLOCK_TOKENS: usize = 512;
const BYTES_A_TOKEN: usize = 4;
/// In blocks, for each engine. Routers do not see them, so one replay serves for all.
const CAPACITIES: [usize; 3] = [usize::MAX / 1024, 4000, 1000];
const PREFILL_SECONDS_A_TOKEN: f64 = 1e-4;
const DECODE_SECONDS_A_TOKEN: f64 = 0.025;

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[arg(required = true)]
    engines: Vec<SocketAddr>,
    /// It may start after the engines have.
    #[arg(long)]
    router: SocketAddr,
    #[arg(long)]
    trace: PathBuf,
    #[arg(long, default_value_t = 60.0)]
    speed: f64,
}

#[derive(Deserialize)]
struct Record {
    /// In milliseconds.
    timestamp: f64,
    input_length: usize,
    output_length: usize,
    hash_ids: Vec<u64>,
}

#[derive(Deserialize)]
struct Completion {
    prompt: String,
    max_tokens: usize,
}

struct Engine {
    caches: [Cache; 3],
    /// Requests, prompt blocks, and seconds spent on requests.
    load: [f64; 3],
}

impl Engine {
    /// Gives how long it takes.
    fn take(&mut self, body: &[u8]) -> Option<f64> {
        let Completion { prompt, max_tokens } =
            serde_json::from_slice(body).ok().filter(|it: &Completion| !it.prompt.is_empty())?;
        let number = |block: &[u8]| std::str::from_utf8(block.get(..10)?).ok()?.parse().ok();
        let blocks: Vec<u64> =
            prompt.as_bytes().chunks(BLOCK_TOKENS * BYTES_A_TOKEN).filter_map(number).collect();
        let [_, hits, _] = self.caches.each_mut().map(|cache| cache.serve(&blocks));
        let seconds = ((blocks.len() - hits) * BLOCK_TOKENS) as f64 * PREFILL_SECONDS_A_TOKEN
            + max_tokens as f64 * DECODE_SECONDS_A_TOKEN;
        self.load.iter_mut().zip([1.0, blocks.len() as f64, seconds]).for_each(|(sum, more)| *sum += more);
        Some(seconds)
    }
}

impl Record {
    fn body(&self) -> Bytes {
        let left =
            |index: usize| self.input_length.saturating_sub(index * BLOCK_TOKENS).clamp(3, BLOCK_TOKENS);
        let prompt: String = self
            .hash_ids
            .iter()
            .enumerate()
            .map(|(index, id)| text(*id, left(index) * BYTES_A_TOKEN))
            .collect();
        json!({ "model": MODEL, "prompt": prompt, "max_tokens": self.output_length }).to_string().into()
    }
}

pub(crate) async fn run(Flags { engines: addresses, router, trace, speed }: Flags) -> Result<()> {
    let lines =
        std::fs::read_to_string(&trace).with_context(|| format!("cannot read {}", trace.display()))?;
    let records = lines.lines().map(serde_json::from_str).collect::<Result<Vec<Record>, _>>()?;
    let mut engines = Vec::new();
    for address in addresses {
        let engine = Arc::new(Mutex::new(Engine { caches: CAPACITIES.map(Cache::new), load: [0.0; 3] }));
        engines.push(engine.clone());
        http::serve(address, move |body| {
            let seconds = engine.lock().take(&body).unwrap_or(0.0);
            async move {
                sleep(Duration::from_secs_f64(seconds / speed)).await;
                http::whole(COMPLETION)
            }
        })?;
    }
    let send = move |body| async move { Client::connect(router).await?.complete(body).await };
    let answers = async {
        while send(json!({ "model": MODEL, "prompt": "", "max_tokens": 1 }).to_string().into()).await.is_err()
        {
            sleep(Duration::from_millis(100)).await;
        }
    };
    timeout(Duration::from_secs(60), answers).await.context("the router does not answer")?;

    let (started, mut requests) = (Instant::now(), JoinSet::new());
    let mut shared = CAPACITIES.map(|capacity| Cache::new(capacity * engines.len()));
    for record in &records {
        sleep_until(started + Duration::from_secs_f64(record.timestamp / 1e3 / speed)).await;
        shared.iter_mut().for_each(|cache| _ = cache.serve(&record.hash_ids));
        requests.spawn(send(record.body()));
    }
    let failures = requests.join_all().await.iter().filter(|ended| ended.is_err()).count();

    let blocks = records.iter().map(|record| record.hash_ids.len()).sum::<usize>() as f64;
    let hit_rates = [0, 1, 2].map(|size| {
        engines.iter().map(|engine| engine.lock().caches[size].hits).sum::<usize>() as f64 / blocks
    });
    let busiest = [0, 1, 2].map(|measure| {
        let loads = || engines.iter().map(|engine| engine.lock().load[measure]);
        loads().fold(0.0, f64::max) * engines.len() as f64 / loads().sum::<f64>()
    });
    println!(
        "{}",
        json!({ "hit_rates": hit_rates, "shared": shared.map(|cache| cache.hits as f64 / blocks), "busiest": busiest, "failures": failures })
    );
    Ok(())
}
