//! Reduces an engine's log to the lines that can hold its error.
//!
//! Start-up lines echo every flag and tracebacks quote source code, so either can hold the words of
//! an error that never happened.

use std::sync::LazyLock;

use regex_lite::Regex;

const MAX_LINES: usize = 60;
const MAX_LINE_BYTES: usize = 2000;

/// These only say that another process failed.
const WRAPPERS: [&str; 5] = [
    "Engine core initialization failed",
    "Engine process failed to start",
    "WorkerProc initialization failed",
    "EngineDeadError",
    "CancelledError",
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are fixed")
}

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b\[[0-9;]*[A-Za-z]"));
static PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:\([^()]*pid=\d+[^()]*\) ?|\[rank\d+\]: ?)*(?:(DEBUG|INFO|WARNING|ERROR|CRITICAL)(?::\s+| [\d :.-]+(?:\[[^\]]*\]|\S+\]) ?|\s))?",
    )
});
static EXCEPTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:[\w.]*(?:Error|Exception|Interrupt)\b|Value error,|[\w .-]*: error:)"));

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ErrorLog {
    lines: Vec<String>,
    /// The log shows that the engine had started serving.
    pub had_started: bool,
}

impl ErrorLog {
    pub fn of(log: &str) -> Self {
        let mut this = Self::default();
        for line in log.split(['\n', '\r']) {
            let line = COLOUR.replace_all(&line[..line.floor_char_boundary(MAX_LINE_BYTES)], "");
            let Some(prefix) = PREFIX.captures(&line) else { continue };
            let text = &line[prefix[0].len()..];
            if text.contains("Application startup complete") {
                this = Self { lines: Vec::new(), had_started: true };
            }
            // Probes and traffic soon push that line out of the part of the log that is read.
            this.had_started |= text.contains("HTTP/1.1\" 200") || text.contains("Avg generation throughput");
            let is_chatter =
                prefix.get(1).is_some_and(|level| matches!(level.as_str(), "DEBUG" | "INFO" | "WARNING"));
            let is_source = text.starts_with("    ") && !text.trim_start().starts_with("Value error,");
            // pydantic appends the whole configuration; vLLM dumps the prompts that it was working on.
            let text = text.split(" [type=").next().unwrap_or_default().trim();
            let is_noise = text.is_empty()
                || text.starts_with("File \"")
                || text.starts_with("Dumping ")
                || text.contains("Warning: ");
            if !is_chatter && !is_source && !is_noise {
                this.lines.retain(|earlier| earlier != text);
                this.lines.push(text.to_owned());
            }
        }
        this.lines.drain(..this.lines.len().saturating_sub(MAX_LINES));
        this
    }

    /// Adds what another source, such as the termination message, has.
    pub fn and(mut self, other: Self) -> Self {
        self.had_started |= other.had_started;
        // A termination message starts in mid-line, where a start-up line cannot be known by its prefix.
        if self.last_exception().is_none() {
            self.lines.extend(other.lines);
        }
        self
    }

    /// The last line that has any of these.
    pub(super) fn find(&self, signs: &[&str]) -> Option<&str> {
        self.lines.iter().rev().map(String::as_str).find(|line| signs.iter().any(|sign| line.contains(sign)))
    }

    /// The last exception that is not just a wrapper, or failing that the last wrapper.
    pub(super) fn last_exception(&self) -> Option<&str> {
        let exceptions =
            || self.lines.iter().rev().map(String::as_str).filter(|line| EXCEPTION.is_match(line));
        exceptions()
            .find(|line| !WRAPPERS.iter().any(|wrapper| line.contains(wrapper)))
            .or_else(|| exceptions().next())
    }

    pub(super) fn last_line(&self) -> Option<&str> {
        self.lines.last().map(String::as_str)
    }
}
