//! Will a model fit: its weights, and a KV cache for at least one request of the longest length.

mod shape;
mod weights;

pub use shape::{Shape, Unknown};
pub use weights::{Precision, Tensors, Weights};

use serde::Serialize;

/// Activations, graphs and the runtime. The engine measures this as it starts, and gets 1 to 2 GiB.
pub const WORKING_BYTES: u64 = 3 << 29;
/// vLLM's own default.
pub const ENGINE_UTILIZATION: f64 = 0.92;
/// Above this, the CUDA context itself has no room.
const MOST_UTILIZATION_PERCENT: u32 = 95;
const BLOCK_TOKENS: u64 = 16;
/// A context shorter than this is of little use.
const SHORTEST_USEFUL: u64 = 256;
const MOST_GPUS: u64 = 64;

#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub gpu_bytes: u64,
    pub utilization: f64,
    pub working_bytes: u64,
    /// The cache's size, if the engine is told it instead of working it out.
    pub cache_bytes: Option<u64>,
    pub cache_value_bytes: u64,
    pub tensor_parallel: u64,
    pub pipeline_parallel: u64,
    pub context: u64,
}

/// Sizes are for each GPU.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Estimate {
    pub fits: bool,
    pub weights_bytes: u64,
    pub kv_bytes_per_token: u64,
    pub kv_cache_bytes: u64,
    pub kv_cache_tokens: u64,
    /// The longest context that fits, up to the model's own limit.
    pub max_model_len: u64,
    pub requested_model_len: u64,
    /// How many requests of the requested length fit at once.
    pub max_concurrency: f64,
    pub cause: Option<Misfit>,
}

/// Named as the failure that the engine would have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[allow(clippy::upper_case_acronyms, reason = "the variants' names are the status's reasons")]
pub enum Misfit {
    TensorParallelMismatch,
    ContextTooLong,
    GPUOutOfMemory,
    KVCacheTooSmall,
}

/// Changes that together make it fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Suggestion {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_model_len: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_memory_utilization: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tensor_parallel_size: Option<u64>,
}

pub fn estimate(shape: &Shape, weights: u64, setting: Setting) -> Estimate {
    let weights_bytes = weights.div_ceil(setting.tensor_parallel.saturating_mul(setting.pipeline_parallel));
    let budget = (setting.gpu_bytes as f64 * setting.utilization) as u64;
    let room = setting
        .cache_bytes
        .unwrap_or(budget.saturating_sub(weights_bytes).saturating_sub(setting.working_bytes));
    let needs = |tokens: u64| shape.cache_bytes(tokens, setting);
    let blocks = |tokens: u64| needs(tokens.next_multiple_of(BLOCK_TOKENS));
    let longest = largest(shape.longest_context.unwrap_or(u32::MAX.into()), |tokens| blocks(tokens) <= room);
    let cause = if !shape.splits_by(setting.tensor_parallel) {
        Some(Misfit::TensorParallelMismatch)
    } else if shape.longest_context.is_some_and(|limit| setting.context > limit) {
        Some(Misfit::ContextTooLong)
    } else if weights_bytes
        .saturating_add(setting.cache_bytes.unwrap_or(0))
        .saturating_add(setting.working_bytes)
        > setting.gpu_bytes
    {
        Some(Misfit::GPUOutOfMemory)
    } else {
        (longest < setting.context).then_some(Misfit::KVCacheTooSmall)
    };
    Estimate {
        fits: cause.is_none(),
        weights_bytes,
        kv_bytes_per_token: needs(1),
        kv_cache_bytes: room,
        kv_cache_tokens: room / needs(BLOCK_TOKENS) * BLOCK_TOKENS,
        max_model_len: longest,
        requested_model_len: setting.context,
        max_concurrency: (room as f64 / blocks(setting.context) as f64 * 100.0).floor() / 100.0,
        cause,
    }
}

/// The nearest settings that fit: a shorter context, a larger share, or more GPUs.
pub fn suggestions(shape: &Shape, weights: u64, asked: Setting) -> Vec<Suggestion> {
    let fits = |setting: &Setting| estimate(shape, weights, *setting).fits;
    if fits(&asked) {
        return Vec::new();
    }
    // No amount of memory lifts the model's own limit.
    let base = Setting { context: asked.context.min(shape.longest_context.unwrap_or(u64::MAX)), ..asked };
    let shortened = |setting: Setting| {
        let context = estimate(shape, weights, setting).max_model_len.min(base.context);
        Some(Setting { context, ..setting })
            .filter(|setting| context >= SHORTEST_USEFUL.min(base.context) && fits(setting))
    };
    let shares = || {
        (1..=MOST_UTILIZATION_PERCENT)
            .map(|percent| f64::from(percent) / 100.0)
            .filter(|share| *share > asked.utilization)
    };
    let larger_share = || shares().map(|utilization| Setting { utilization, ..base });
    let mut sizes: Vec<u64> = (1..=MOST_GPUS).collect();
    sizes.sort_by_key(|size| size.abs_diff(asked.tensor_parallel));
    let mut found = vec![shortened(base)];
    if !fits(&base) {
        found.push(larger_share().find(fits).or_else(|| shortened(larger_share().next_back()?)));
        let more_gpus = || sizes.iter().map(|&tensor_parallel| Setting { tensor_parallel, ..base });
        found.push(more_gpus().find(fits).or_else(|| more_gpus().find_map(shortened)));
    }
    let difference = |setting: Setting| Suggestion {
        max_model_len: Some(setting.context).filter(|context| *context != asked.context),
        gpu_memory_utilization: Some(setting.utilization).filter(|share| *share != asked.utilization),
        tensor_parallel_size: Some(setting.tensor_parallel).filter(|size| *size != asked.tensor_parallel),
    };
    found.into_iter().flatten().map(difference).collect()
}

/// The largest number up to `limit` for which `holds`, which is true up to some point and false beyond.
fn largest(limit: u64, holds: impl Fn(u64) -> bool) -> u64 {
    let (mut low, mut high) = (0, limit);
    while low < high {
        let middle = high - (high - low) / 2;
        (low, high) = if holds(middle) { (middle, high) } else { (low, middle - 1) };
    }
    low
}

#[cfg(test)]
mod tests;
