//! `slipway fit`

mod folder;
mod report;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use slipway_api::VllmService;
use slipway_engine::fit::{self, ENGINE_UTILIZATION, Precision, Setting, Shape, WORKING_BYTES};
use slipway_process::quantity;
use slipway_vllm_controller::{EngineLimits, engine_limits};

use crate::manifest::Manifests;
use crate::output::Format;

const LONGEST_CONTEXT: u64 = u32::MAX as u64;
const MOST_GPUS: u64 = 4096;
/// Below this, a size is more likely a number that lost its unit.
const SMALLEST_SIZE: u64 = 1 << 20;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The folder with the model's config.json and, if they are at hand, its weights. With -f, the manifest's modelPath by default.
    #[arg(long, value_name = "DIR", required_unless_present = "file")]
    model: Option<PathBuf>,
    /// The memory of one GPU, such as 16Gi. With -f, the manifest's vGPU share by default.
    #[arg(long, value_name = "SIZE", value_parser = size, required_unless_present = "file")]
    gpu_memory: Option<u64>,
    /// Take the settings from this manifest's VLLMService, or - for standard input. Flags win over it.
    #[arg(short, long = "filename", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Which VLLMService, if the manifest has several.
    #[arg(long, requires = "file")]
    name: Option<String>,
    /// The context to make room for. The model's own by default.
    #[arg(long, value_name = "N", value_parser = tokens)]
    max_model_len: Option<u64>,
    /// How many GPUs each layer is split over [default: 1]
    #[arg(long, value_name = "N", value_parser = gpus)]
    tensor_parallel_size: Option<u64>,
    /// The share of each GPU that the engine takes [default: 0.92, as vLLM's]
    #[arg(long, value_name = "F", value_parser = share)]
    gpu_memory_utilization: Option<f64>,
    /// What the engine needs beside weights and cache [default: 1.5Gi]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    working_memory: Option<u64>,
    /// The cache's size, if the engine is told it, as by vLLM's flag of this name.
    #[arg(long, value_name = "SIZE", value_parser = size)]
    kv_cache_memory_bytes: Option<u64>,
    /// For programs, instead of the table.
    #[arg(short, long, value_enum)]
    output: Option<Format>,
}

pub(crate) fn run(flags: &Flags) -> Result<String> {
    let (limits, model_path) = from_manifest(flags)?;
    let from_file = |flag: &str| limits.flags.value(flag);
    let path = flags.model.clone().or(model_path.filter(|path| path.is_dir()));
    let path = path.context(
        "the manifest's modelPath is not a folder here; give --model DIR (its config.json is enough)",
    )?;
    let (config, weights) = folder::read(&path)?;
    let cannot = || format!("cannot size {}", path.display());
    let shape = Shape::of(&config).with_context(cannot)?;
    let weights = weights.cross_checked(&config, &shape);
    let precision = if matches!(from_file("dtype"), Some("float" | "float32")) {
        Precision::Single
    } else {
        Precision::Half
    };
    if let Some(flag) =
        ["config", "quantization", "cpu-offload-gb", "speculative-config", "hf-overrides", "rope-scaling"]
            .iter()
            .find(|flag| limits.flags.has(flag))
    {
        eprintln!("warning: the estimate takes no account of --{flag} in spec.extraArgs");
    }

    let gpu_bytes = flags
        .gpu_memory
        .or(limits.gpu_memory_bytes)
        .context("the manifest does not say how large its GPU is; give --gpu-memory, such as 24Gi")?;

    // With `auto`, vLLM takes the longest context that fits.
    let takes_what_fits =
        flags.max_model_len.is_none() && matches!(from_file("max-model-len"), Some("auto" | "-1"));
    let asked =
        if takes_what_fits { None } else { setting(flags.max_model_len, &limits, "max-model-len", tokens)? };
    let mut setting = Setting {
        gpu_bytes,
        utilization: setting(flags.gpu_memory_utilization, &limits, "gpu-memory-utilization", share)?
            .unwrap_or(ENGINE_UTILIZATION),
        working_bytes: flags.working_memory.unwrap_or(WORKING_BYTES),
        cache_bytes: setting(flags.kv_cache_memory_bytes, &limits, "kv-cache-memory-bytes", engine_number)?,
        cache_value_bytes: if from_file("kv-cache-dtype").is_some_and(|dtype| dtype.starts_with("fp8")) {
            1
        } else {
            precision.bytes()
        },
        tensor_parallel: setting(flags.tensor_parallel_size, &limits, "tensor-parallel-size", gpus)?
            .unwrap_or(1),
        pipeline_parallel: setting(None, &limits, "pipeline-parallel-size", gpus)?.unwrap_or(1),
        context: asked
            .or(shape.longest_context)
            .context("the model states no context length; give --max-model-len")?,
    };
    let gpus = setting.tensor_parallel * setting.pipeline_parallel;
    if (1..gpus).contains(&limits.whole_devices.into()) {
        eprintln!(
            "warning: these settings need {gpus} GPUs, and spec.resources asks for {}",
            limits.whole_devices
        );
    }
    let total = weights.bytes(&config, &shape, precision).with_context(cannot)?;
    if takes_what_fits {
        setting.context = fit::estimate(&shape, total, setting).max_model_len.max(1);
    }
    let report = report::Report::new(&shape, weights, total, setting);
    flags.output.map_or_else(|| Ok(report.to_string()), |format| format.of(&report))
}

fn from_manifest(flags: &Flags) -> Result<(EngineLimits, Option<PathBuf>)> {
    let Some(file) = &flags.file else { return Ok(Default::default()) };
    let all = Manifests::read(std::slice::from_ref(file))?.all::<VllmService>()?;
    let chosen: Vec<_> =
        all.iter().filter(|found| flags.name.is_none() || found.object.metadata.name == flags.name).collect();
    let [found] = chosen[..] else {
        let names: Vec<_> = all.iter().filter_map(|found| found.object.metadata.name.as_deref()).collect();
        bail!("choose one VLLMService with --name: {}", names.join(", "));
    };
    Ok((
        engine_limits(&found.object).map_err(|problem| found.locate(&problem))?,
        Some(found.object.spec.model_path.clone().into()),
    ))
}

/// Our own flag, or else the engine's flag of that name in the manifest.
fn setting<T>(
    ours: Option<T>,
    limits: &EngineLimits,
    flag: &str,
    parse: fn(&str) -> Result<T>,
) -> Result<Option<T>> {
    ours.map(Ok)
        .or_else(|| {
            Some(parse(limits.flags.value(flag)?).with_context(|| format!("the manifest's --{flag}")))
        })
        .transpose()
}

fn size(text: &str) -> Result<u64> {
    let size = bytes(text)?;
    ensure!(size == 0 || size >= SMALLEST_SIZE, "that is only {size} bytes; give it a unit, such as 24Gi");
    Ok(size)
}

fn bytes(text: &str) -> Result<u64> {
    quantity::millis(text)
        .map(|millis| (millis / 1000) as u64)
        .map_err(|why| anyhow::anyhow!("it {why}; {}", why.fix()))
}

/// As vLLM reads numbers: `32k` is 32,000 and `32K` is 32,768.
fn engine_number(text: &str) -> Result<u64> {
    match text.char_indices().last() {
        Some((at, unit @ ('K' | 'M' | 'G'))) => bytes(&format!("{}{unit}i", &text[..at])),
        Some((at, unit @ ('m' | 'g'))) => bytes(&format!("{}{}", &text[..at], unit.to_ascii_uppercase())),
        Some((_, 'k')) => bytes(text),
        _ => text.parse().context("write a whole number"),
    }
}

fn tokens(text: &str) -> Result<u64> {
    Some(engine_number(text)?)
        .filter(|count| (1..=LONGEST_CONTEXT).contains(count))
        .context("write a number of tokens above 0, such as 8192 or 32K")
}

fn gpus(text: &str) -> Result<u64> {
    text.parse()
        .ok()
        .filter(|count| (1..=MOST_GPUS).contains(count))
        .context("write a number of GPUs, such as 2")
}

fn share(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|share| *share > 0.0 && *share <= 1.0)
        .context("write a share above 0 and up to 1, such as 0.9")
}
