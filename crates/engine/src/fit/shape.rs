//! What a model's `config.json` says of its attention layers.

use serde_json::{Value, json};

use super::Setting;

/// Families whose every layer keeps keys and values, and nothing else.
const PLAIN_ATTENTION: [&str; 50] = [
    "baichuan",
    "bloom",
    "chatglm",
    "cohere",
    "cohere2",
    "exaone",
    "falcon",
    "gemma",
    "gemma2",
    "gemma3_text",
    "glm",
    "glm4",
    "glm4_moe",
    "gpt2",
    "gpt_bigcode",
    "gpt_neox",
    "gpt_oss",
    "gptj",
    "granite",
    "granitemoe",
    "internlm",
    "internlm2",
    "internlm3",
    "llama",
    "llama4_text",
    "minicpm",
    "ministral",
    "mistral",
    "mixtral",
    "olmo",
    "olmo2",
    "olmoe",
    "opt",
    "phi",
    "phi3",
    "qwen",
    "qwen2",
    "qwen2_5_vl",
    "qwen2_5_vl_text",
    "qwen2_moe",
    "qwen2_vl",
    "qwen2_vl_text",
    "qwen3",
    "qwen3_moe",
    "qwen3_vl_moe_text",
    "qwen3_vl_text",
    "smollm3",
    "stablelm",
    "starcoder2",
    "seed_oss",
];
const LATENT_ATTENTION: [&str; 3] = ["deepseek_v2", "deepseek_v3", "kimi_k2"];
/// A sliding-window layer also holds the batch that is being read.
const BATCH_TOKENS: u64 = 2048;
/// No real setting comes near this, and below it no product of them overflows.
const LARGEST_SETTING: u64 = 1 << 25;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unknown {
    #[error("its architecture, {0}, is unknown to this estimate, which will not guess")]
    Architecture(String),
    #[error("its config.json has no usable {0}")]
    Setting(&'static str),
    #[error("the size of its weights is unknown: add the *.safetensors files, or their index")]
    Weights,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    pub family: String,
    pub layers: u64,
    pub heads: u64,
    pub(super) attention: Attention,
    pub longest_context: Option<u64>,
    /// How many layers look back only so many tokens.
    pub sliding: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Attention {
    Heads {
        kv_heads: u64,
        head_size: u64,
    },
    /// One compressed vector a token, which every GPU holds whole.
    Latent {
        size: u64,
    },
}

/// The language model's part of a configuration.
#[derive(Clone, Copy)]
pub(super) struct Config<'a>(pub &'a Value);

impl<'a> Config<'a> {
    pub(super) fn of(whole: &'a Value) -> Self {
        Self(
            ["text_config", "llm_config"]
                .iter()
                .map(|name| &whole[name])
                .find(|part| part.is_object())
                .unwrap_or(whole),
        )
    }

    /// The first of these names that holds a sensible number.
    pub(super) fn get(self, names: &[&str]) -> Option<u64> {
        // A setting that was passed over for its spelling would silently get a default.
        let numbers = names
            .iter()
            .map(|name| &self.0[name])
            .filter_map(|value| value.as_f64().or_else(|| value.as_str()?.parse().ok()));
        numbers
            .filter(|number| number.fract() == 0.0)
            .map(|number| number as u64)
            .find(|number| (1..=LARGEST_SETTING).contains(number))
    }

    pub(super) fn need(self, names: &[&'static str]) -> Result<u64, Unknown> {
        self.get(names).ok_or(Unknown::Setting(names[0]))
    }

    pub(super) fn hidden(self) -> Result<u64, Unknown> {
        self.need(&["hidden_size", "n_embd", "n_embed", "d_model"])
    }

    fn kv_heads(self, heads: u64) -> u64 {
        let is_grouped = self.0["new_decoder_architecture"] == true;
        match self.0["multi_query"] == true && !is_grouped {
            true => 1,
            false if self.0["multi_query_attention"] == false => heads,
            false => self
                .get(&["num_key_value_heads", "num_kv_heads", "n_head_kv", "multi_query_group_num"])
                .unwrap_or(heads),
        }
    }

    fn longest_context(self, family: &str) -> Option<u64> {
        let trained = self.get(&[
            "model_max_length",
            "max_position_embeddings",
            "n_positions",
            "seq_length",
            "max_sequence_length",
        ])?;
        let rope = ["rope_scaling", "rope_parameters"]
            .iter()
            .map(|name| &self.0[name])
            .find(|rope| rope.is_object())
            .unwrap_or(&Value::Null);
        let factor = rope["factor"].as_f64().unwrap_or(1.0).clamp(1.0, 1024.0);
        let scaled = |length: u64| ((length as f64 * factor) as u64).min(u32::MAX.into());
        Some(match rope["rope_type"].as_str().or(rope["type"].as_str()) {
            _ if family.starts_with("gemma3") => trained,
            Some("yarn") => {
                scaled(Config(rope).get(&["original_max_position_embeddings"]).unwrap_or(trained))
            }
            Some("linear" | "dynamic") => scaled(trained),
            _ => trained,
        })
    }

    fn sliding(self, family: &str, layers: u64) -> Option<(u64, u64)> {
        if let Some(chunk) = self.get(&["attention_chunk_size"]).filter(|_| family == "llama4_text") {
            return Some((layers - layers / 4, chunk));
        }
        let window = self.get(&["sliding_window"]).filter(|_| self.0["use_sliding_window"] != false)?;
        let listed = self.0["layer_types"]
            .as_array()
            .map(|types| types.iter().filter(|kind| **kind == "sliding_attention").count() as u64);
        let count = listed.or_else(|| match family {
            "gemma2" => Some(layers.div_ceil(2)),
            "gemma3_text" | "cohere2" => Some(layers - layers / self.get(&["sliding_window_pattern"])?),
            "mistral" | "mixtral" | "phi3" | "starcoder2" => Some(layers),
            _ => None,
        })?;
        (count > 0).then_some((count.min(layers), window))
    }
}

/// The language model's settings. Nested in a multimodal model's, they leave out what equals the defaults of transformers.
fn with_library_defaults(whole: &Value) -> Value {
    let given = Config::of(whole).0;
    let mut filled = match given["model_type"].as_str() {
        Some("gemma3_text") => json!({
            "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 131_072, "sliding_window_pattern": 6,
        }),
        Some("llama") if !std::ptr::eq(given, whole) => {
            json!({ "num_hidden_layers": 32, "num_attention_heads": 32, "hidden_size": 4096 })
        }
        _ => json!({}),
    };
    given.as_object().into_iter().flatten().for_each(|(name, value)| filled[name] = value.clone());
    filled
}

impl Shape {
    pub fn of(whole: &Value) -> Result<Self, Unknown> {
        let filled = with_library_defaults(whole);
        let config = Config(&filled);
        let family = config.0["model_type"].as_str().or(whole["model_type"].as_str()).unwrap_or_default();
        let is_latent = LATENT_ATTENTION.contains(&family);
        if !is_latent && !PLAIN_ATTENTION.contains(&family) {
            let name = whole["architectures"][0].as_str().unwrap_or("unnamed");
            return Err(Unknown::Architecture(format!("{name:?} of the type {family:?}")));
        }
        let layers = config.need(&["num_hidden_layers", "n_layer", "num_layers"])?;
        let heads = config.need(&["num_attention_heads", "n_head"])?;
        let attention = if is_latent {
            Attention::Latent { size: config.need(&["kv_lora_rank"])? + config.need(&["qk_rope_head_dim"])? }
        } else {
            // Gemma's heads do not follow from its width, and its library's default is not in the file.
            let head_size = match config.get(&["head_dim", "kv_channels"]) {
                Some(size) => size,
                None if family.starts_with("gemma") => return Err(Unknown::Setting("head_dim")),
                None => config.hidden()?.div_ceil(heads),
            };
            Attention::Heads { kv_heads: config.kv_heads(heads), head_size }
        };
        Ok(Self {
            family: family.to_owned(),
            layers,
            heads,
            attention,
            longest_context: config.longest_context(family),
            sliding: config.sliding(family, layers),
        })
    }

    pub(super) fn splits_by(&self, gpus: u64) -> bool {
        let kv_splits = match self.attention {
            Attention::Heads { kv_heads, .. } => {
                kv_heads.is_multiple_of(gpus) || gpus.is_multiple_of(kv_heads)
            }
            Attention::Latent { .. } => true,
        };
        self.heads.is_multiple_of(gpus) && kv_splits
    }

    /// What one request of this length takes on each GPU.
    pub(super) fn cache_bytes(&self, tokens: u64, setting: Setting) -> u64 {
        let values = match self.attention {
            Attention::Heads { kv_heads, head_size } => {
                2 * (kv_heads / setting.tensor_parallel).max(1) * head_size
            }
            Attention::Latent { size } => size,
        };
        let (sliding, window) = self.sliding.unwrap_or((0, 0));
        let held = (self.layers - sliding) * tokens + sliding * tokens.min(window + BATCH_TOKENS);
        let share = self.layers.div_ceil(setting.pipeline_parallel);
        let total = u128::from(held) * u128::from(share) / u128::from(self.layers)
            * u128::from(values * setting.cache_value_bytes);
        total.try_into().unwrap_or(u64::MAX)
    }
}
