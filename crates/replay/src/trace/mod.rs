//! Traces of requests, as people have them: a table with a header, or JSON lines.

mod time;

pub use time::{TimeUnit, parse_time};

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Map, Value};

use time::Clock;

const MOST_REQUESTS: usize = 5_000_000;
const MOST_DAYS: u64 = 31;
const MOST_TOKENS: f64 = 1e7;
const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How far a copy of a request may be from it.
const COPY_SPREAD_SECONDS: f64 = 60.0;

/// What each column may be called, in lower case and without punctuation.
const COLUMNS: [(&str, &[&str]); 3] = [
    (
        "TIMESTAMP",
        &[
            "timestamp",
            "time",
            "datetime",
            "ts",
            "arrival",
            "arrivaltime",
            "arrivedat",
            "timestampms",
            "timems",
            "timestamps",
            "seconds",
        ],
    ),
    (
        "ContextTokens",
        &[
            "contexttokens",
            "inputlength",
            "inputtokens",
            "prompttokens",
            "requesttokens",
            "numprefilltokens",
            "inputlen",
        ],
    ),
    (
        "GeneratedTokens",
        &[
            "generatedtokens",
            "outputlength",
            "outputtokens",
            "completiontokens",
            "responsetokens",
            "numdecodetokens",
            "outputlen",
        ],
    ),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Request {
    /// From the start of the trace.
    pub at: Duration,
    pub input_tokens: u32,
    pub output_tokens: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// In order of time, and at least one.
    pub requests: Vec<Request>,
    /// When the first came, if the trace has dates.
    pub start: Option<Timestamp>,
    /// What bare numbers were taken to be, if it has none.
    pub unit: Option<TimeUnit>,
}

impl Trace {
    /// Unless `unit` says, a bare number is told from its size, its column's name and its fractions.
    pub fn parse(text: &str, unit: Option<TimeUnit>) -> Result<Self> {
        let mut rows = Rows::default();
        if text.trim_start().starts_with('{') {
            rows.read_json_lines(text)?
        } else {
            rows.read_table(text)?
        }
        ensure!(!rows.sizes.is_empty(), "it has no requests");
        let (offsets, start, unit) = rows.clock.offsets(unit)?;
        let request = |(at, [input_tokens, output_tokens]): (Duration, [u32; 2])| Request {
            at,
            input_tokens,
            output_tokens,
        };
        let mut requests: Vec<_> = offsets.into_iter().zip(rows.sizes).map(request).collect();
        requests.sort_unstable();
        let days = requests.last().map_or(0, |last| last.at.as_secs() / 86_400);
        ensure!(
            days < MOST_DAYS,
            "it spans {days} days, and the limit is {MOST_DAYS}; check its first and last times, or their unit"
        );
        Ok(Self { requests, start, unit })
    }

    /// The same hours at `factor` times the rate. Requests are dropped at random, or copied to within
    /// 30 s of themselves, which keeps the shape from minute to minute.
    pub fn scaled(&self, factor: f64, seed: u64) -> Result<Vec<Request>> {
        ensure!(
            self.requests.len() as f64 * factor <= MOST_REQUESTS as f64,
            "that rate gives over {MOST_REQUESTS} requests, the limit"
        );
        let (mut random, mut requests) = (Rng::with_seed(seed), Vec::new());
        let end = self.requests.last().map_or(0.0, |last| last.at.as_secs_f64());
        for request in &self.requests {
            for copy in 0..(factor + random.f64()) as u32 {
                let moved = (request.at.as_secs_f64() + (random.f64() - 0.5) * COPY_SPREAD_SECONDS).abs();
                let at = if copy == 0 {
                    request.at
                } else {
                    Duration::from_secs_f64(moved.min(2.0 * end - moved).max(0.0))
                };
                requests.push(Request { at, ..*request });
            }
        }
        ensure!(!requests.is_empty(), "that rate leaves no request");
        requests.sort_unstable();
        Ok(requests)
    }
}

#[derive(Default)]
struct Rows {
    clock: Clock,
    sizes: Vec<[u32; 2]>,
}

impl Rows {
    fn read_table(&mut self, text: &str) -> Result<()> {
        let is_remark = |line: &str| {
            line.trim().is_empty() || line.trim_start().starts_with('#') || line.starts_with("sep=")
        };
        let before: Vec<&str> = text.split_inclusive('\n').take_while(|line| is_remark(line)).collect();
        let table = &text[before.iter().map(|line| line.len()).sum()..];
        let header = table.lines().next().context("it is empty")?;
        let separator = SEPARATORS
            .into_iter()
            .max_by_key(|separator| header.matches(char::from(*separator)).count())
            .unwrap_or(b',');
        let mut builder = csv::ReaderBuilder::new();
        let mut reader = builder
            .delimiter(separator)
            .flexible(true)
            .trim(csv::Trim::All)
            .comment(Some(b'#'))
            .from_reader(table.as_bytes());
        let names: Vec<String> = reader.headers()?.iter().map(String::from).collect();
        let columns = find_columns(names.iter()).with_context(|| format!("line {}", before.len() + 1))?;
        self.clock.named(&plain(&names[columns[0]]));
        let mut record = csv::StringRecord::new();
        while reader.read_record(&mut record)? {
            if record.iter().any(|field| !field.is_empty()) {
                self.add(columns.map(|column| record.get(column).unwrap_or_default())).with_context(
                    || {
                        let read = &table[..reader.position().byte() as usize];
                        format!("line {}", before.len() + read.trim_end().lines().count())
                    },
                )?;
            }
        }
        Ok(())
    }

    fn read_json_lines(&mut self, text: &str) -> Result<()> {
        // As in the Mooncake trace.
        self.clock.named("timestampms");
        for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
            let mut read = || {
                let fields: Map<String, Value> =
                    serde_json::from_str(line).map_err(|_| anyhow!("it is not a JSON object"))?;
                let values: Vec<&Value> = fields.values().collect();
                let texts = find_columns(fields.keys())?.map(|column| {
                    values[column].as_str().map_or_else(|| values[column].to_string(), String::from)
                });
                self.add(texts.each_ref().map(String::as_str))
            };
            read().with_context(|| format!("line {}", index + 1))?;
        }
        Ok(())
    }

    fn add(&mut self, [time, input, output]: [&str; 3]) -> Result<()> {
        ensure!(self.sizes.len() < MOST_REQUESTS, "the limit is {MOST_REQUESTS} requests");
        let tokens = |text: &str, column: &str| match text.parse::<f64>() {
            Ok(count) if (0.0..=MOST_TOKENS).contains(&count) && count.fract() == 0.0 => Ok(count as u32),
            _ => bail!(
                "{column} is {:?}; write a whole number of tokens, from 0 to {MOST_TOKENS}",
                format!("{text:.40}")
            ),
        };
        self.clock.add(time)?;
        self.sizes.push([tokens(input, COLUMNS[1].0)?, tokens(output, COLUMNS[2].0)?]);
        Ok(())
    }
}

fn find_columns<'a>(names: impl Iterator<Item = &'a String>) -> Result<[usize; 3]> {
    let names: Vec<String> = names.map(|name| plain(name)).collect();
    let [time, input, output] = COLUMNS.map(|(column, aliases)| {
        let found = aliases.iter().find_map(|alias| names.iter().position(|name| name == alias));
        found.with_context(|| format!("there is no column {column}; a trace starts with a header such as TIMESTAMP,ContextTokens,GeneratedTokens"))
    });
    Ok([time?, input?, output?])
}

fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}
