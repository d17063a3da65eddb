//! The level of a noisy load, and the size of its noise.

use std::collections::VecDeque;
use std::f64::consts::SQRT_2;

/// Samples in the quick mean, which shows that the level has moved.
const QUICK_SAMPLES: f64 = 20.0;
const NOISE_SAMPLES: f64 = 300.0;
/// Noise is measured between samples this far apart. They share few requests, and a step in the load comes between few of them.
const NOISE_LAG: usize = 10;
/// How many deviations the quick mean must be from the level to replace it. Being late to see a rise costs more.
const RISE: f64 = 1.5;
const FALL: f64 = 2.0;

#[derive(Clone, Default)]
pub(super) struct Level {
    pub mean: f64,
    /// How many samples the mean stands for.
    weight: f64,
    quick: f64,
    variance: f64,
    samples: f64,
    recent: VecDeque<f64>,
}

impl Level {
    pub(super) fn deviation(&self) -> f64 {
        self.variance.sqrt()
    }

    /// `load` is in replicas, and `window` in samples.
    pub(super) fn add(&mut self, load: f64, window: f64) {
        let (deviation, quick_samples) = (self.deviation(), QUICK_SAMPLES.min(window));
        self.samples += 1.0;
        self.recent.push_back(load);
        let earlier = if self.recent.len() > NOISE_LAG {
            self.recent.pop_front()
        } else {
            self.recent.front().copied()
        };
        let surprise = ((load - earlier.unwrap_or(load)).abs() / SQRT_2).min(2.5 * deviation + 0.1);
        self.variance += (surprise * surprise - self.variance) / self.samples.min(NOISE_SAMPLES);
        self.quick += (load - self.quick) / self.samples.min(quick_samples);
        self.weight = (self.weight + 1.0).min(window);
        self.mean += (load - self.mean) / self.weight;
        if !(-FALL * deviation..=RISE * deviation).contains(&(self.quick - self.mean)) {
            (self.mean, self.weight) = (self.quick, self.weight.min(quick_samples));
        }
    }
}
