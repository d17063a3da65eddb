//! Mutates sample texts at random. It is not guided by coverage, so it needs no nightly compiler.
//!
//! Internal: nothing here is a promise to other projects.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

const ROUNDS: u64 = 2000;

/// What parsers tend to trip over.
#[rustfmt::skip]
const ODD: &[&str] = &[
    "", " ", "\n", "\r\n", "\t", "\0", "\u{7f}", "\u{85}", "\u{feff}", "\u{2028}", "\u{1b}[0m", "é", "İ", "模型", "🚀", "\\", "\\u0000", "\"", "'",
    "{", "}", "[", "]", "(", ")", "<", ">", ",", ":", ";", "=", "!", "*", "/", "..", "-", "--", "+", ".", "%", "%2f", "#", "?", "&", "@", "$(x)", "{{x}}",
    "null", "true", "NaN", "inf", "e", "1e400", "1e-400", "Ei",
];
#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "0", "-1", "1", "60", "255", "65536", "2147483647", "2147483648", "4294967296", "9223372036854775807", "18446744073709551615",
    "340282366920938463463374607431768211455", "0.0000000001", "1e30", "00",
];

/// Runs `check` on each sample and on mutations of them, and names the text on which it panics.
/// `SLIPWAY_FUZZ_ROUNDS` makes a run longer.
pub fn fuzz(samples: &[&str], check: impl Fn(&str)) {
    let rounds =
        std::env::var("SLIPWAY_FUZZ_ROUNDS").ok().and_then(|text| text.parse().ok()).unwrap_or(ROUNDS);
    let mutations = (0..rounds).map(|seed| {
        let dice = &mut Rng::with_seed(seed);
        mutated(samples[dice.usize(..samples.len())], dice)
    });
    for text in samples.iter().map(|sample| (*sample).to_owned()).chain(mutations) {
        assert!(catch_unwind(AssertUnwindSafe(|| check(&text))).is_ok(), "it fails on {text:?}");
    }
}

/// The text, with a few pieces cut, repeated or replaced.
pub fn mutated(text: &str, dice: &mut Rng) -> String {
    let mut text = text.to_owned();
    for _ in 0..dice.u8(1..=3) {
        let start = text.floor_char_boundary(dice.usize(..=text.len()));
        let end = text.ceil_char_boundary(start + dice.usize(..6));
        match dice.u8(..10) {
            0 => text.truncate(start),
            1 => text.insert_str(start, &text[start..end].repeat(1 << dice.u8(..8))),
            2 => {
                let from = text.floor_char_boundary(dice.usize(..=text.len()));
                text.insert_str(start, &text.clone()[from..text.ceil_char_boundary(from + 24)]);
            }
            3..=5 => {
                let first =
                    text[start..].find(|c: char| c.is_ascii_digit()).map_or(start, |place| start + place);
                let last = text[first..]
                    .find(|c: char| !c.is_ascii_digit())
                    .map_or(text.len(), |length| first + length);
                text.replace_range(first..last, NUMBERS[dice.usize(..NUMBERS.len())]);
            }
            _ => {
                text.replace_range(start..if dice.bool() { start } else { end }, ODD[dice.usize(..ODD.len())])
            }
        }
    }
    text
}
