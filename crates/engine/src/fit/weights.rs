//! How many bytes a model's weights take once loaded.

use serde_json::Value;

use super::shape::{Attention, Config, Shape, Unknown};

/// What the engine runs floating-point weights at. `auto` runs even a float32 model at 16 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Half,
    Single,
}

impl Precision {
    pub fn bytes(self) -> u64 {
        match self {
            Self::Half => 2,
            Self::Single => 4,
        }
    }
}

/// The sum of the tensors in safetensors headers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tensors {
    floats: u64,
    /// Quantized tensors, which are loaded as they are stored.
    other_bytes: u64,
}

impl Tensors {
    /// `None` if it is not a safetensors header.
    pub fn add(&mut self, header: &Value, config: &Value) -> Option<()> {
        // A tied output layer is the embedding again, even where the file has both.
        let is_loaded = |name: &str| {
            name != "__metadata__" && !(name == "lm_head.weight" && config["tie_word_embeddings"] == true)
        };
        for (_, tensor) in header.as_object()?.iter().filter(|(name, _)| is_loaded(name)) {
            let bytes =
                tensor["data_offsets"][1].as_u64()?.checked_sub(tensor["data_offsets"][0].as_u64()?)?;
            match tensor["dtype"].as_str()? {
                "F16" | "BF16" => self.floats = self.floats.checked_add(bytes / 2)?,
                "F32" => self.floats = self.floats.checked_add(bytes / 4)?,
                _ => self.other_bytes = self.other_bytes.checked_add(bytes)?,
            }
        }
        Some(())
    }
}

/// What is known of the weights, best first.
#[derive(Clone, Copy, Debug)]
pub enum Weights {
    Headers(Tensors),
    /// An index's `total_size`.
    Index(u64),
    ConfigOnly,
}

impl Weights {
    /// A quantized model's index may give the size before quantization, as DeepSeek-V3's does.
    pub fn cross_checked(self, whole: &Value, shape: &Shape) -> Self {
        match (self, Self::ConfigOnly.bytes(whole, shape, Precision::Half)) {
            (Self::Index(stated), Ok(counted))
                if whole["quantization_config"].is_object() && stated / 3 > counted / 2 =>
            {
                Self::ConfigOnly
            }
            _ => self,
        }
    }

    pub fn bytes(self, whole: &Value, shape: &Shape, precision: Precision) -> Result<u64, Unknown> {
        let config = Config::of(whole);
        let quantization = &whole["quantization_config"];
        match self {
            Self::Headers(tensors) => {
                Ok(tensors.floats.saturating_mul(precision.bytes()).saturating_add(tensors.other_bytes))
            }
            Self::Index(bytes) if quantization.is_object() => Ok(bytes),
            Self::Index(bytes) => {
                let is_single = [whole, config.0]
                    .iter()
                    .any(|part| part["torch_dtype"] == "float32" || part["dtype"] == "float32");
                Ok((bytes / if is_single { 4 } else { 2 }).saturating_mul(precision.bytes()))
            }
            // Its vision or audio tower would be left out.
            Self::ConfigOnly if !std::ptr::eq(config.0, whole) || whole["vision_config"].is_object() => {
                Err(Unknown::Weights)
            }
            Self::ConfigOnly => {
                let (embeddings, layers) = parameters(config, shape).ok_or(Unknown::Weights)?;
                let full = precision.bytes() as f64;
                let each = match (quantization["quant_method"].as_str(), quantization["bits"].as_f64()) {
                    _ if !quantization.is_object() => full,
                    (Some("fp8"), _) => 1.0,
                    // Each group of weights also has a scale and a zero point.
                    (Some("awq" | "gptq"), Some(bits)) => {
                        bits / 8.0
                            + Config(quantization)
                                .get(&["group_size"])
                                .map_or(0.0, |group| (2.0 + bits / 8.0) / group as f64)
                    }
                    _ => return Err(Unknown::Weights),
                };
                Ok((embeddings * full + layers * each) as u64)
            }
        }
    }
}

/// The parameters of the embeddings and of the layers, for families whose layout is known. Biases are left out.
fn parameters(config: Config<'_>, shape: &Shape) -> Option<(f64, f64)> {
    let get = |names: &[&str]| config.get(names).map(|number| number as f64);
    let (hidden, heads, layers) = (config.hidden().ok()? as f64, shape.heads as f64, shape.layers as f64);
    let attention = match shape.attention {
        Attention::Heads { kv_heads, head_size } => {
            2.0 * hidden * head_size as f64 * (heads + kv_heads as f64)
        }
        Attention::Latent { size } => {
            let (plain, value) = (get(&["qk_nope_head_dim"])?, get(&["v_head_dim"])?);
            let queries = heads * (plain + get(&["qk_rope_head_dim"])?);
            let query = get(&["q_lora_rank"]).map_or(hidden * queries, |rank| rank * (hidden + queries));
            query
                + hidden * size as f64
                + get(&["kv_lora_rank"])? * heads * (plain + value)
                + heads * value * hidden
        }
    };
    let gated = |width: f64| 3.0 * hidden * width;
    let dense = || get(&["intermediate_size", "ffn_hidden_size"]).map(gated);
    let family = shape.family.as_str();
    let feed_forward = match family {
        "llama" | "mistral" | "ministral" | "qwen2" | "qwen3" | "gemma" | "gemma2" | "gemma3_text"
        | "phi3" | "internlm" | "internlm2" | "internlm3" | "baichuan" | "granite" | "olmo" | "olmo2"
        | "smollm3" | "stablelm" | "glm" | "glm4" | "chatglm" | "exaone" | "cohere" | "cohere2"
        | "minicpm" | "seed_oss" => layers * dense()?,
        "gpt2" | "gpt_neox" | "gptj" | "gpt_bigcode" | "opt" | "bloom" | "falcon" | "phi" | "starcoder2" => {
            layers
                * 2.0
                * hidden
                * get(&["intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size"]).unwrap_or(4.0 * hidden)
        }
        "mixtral" | "qwen2_moe" | "qwen3_moe" | "olmoe" | "granitemoe" | "deepseek_v2" | "deepseek_v3"
        | "kimi_k2" | "glm4_moe" => {
            let routed = get(&["num_local_experts", "num_experts", "n_routed_experts"])?;
            let experts = (routed + get(&["n_shared_experts"]).unwrap_or(0.0))
                * get(&["moe_intermediate_size"]).map(gated).or(dense())?;
            let shared = get(&["shared_expert_intermediate_size"]).map_or(0.0, gated);
            let leading = get(&["first_k_dense_replace"]).unwrap_or(0.0).min(layers);
            leading * dense().unwrap_or(0.0) + (layers - leading) * (experts + shared + hidden * routed)
        }
        _ => return None,
    };
    let ties_by_default = family.starts_with("gemma")
        || family.starts_with("cohere")
        || matches!(family, "gpt2" | "gpt_bigcode" | "opt" | "bloom" | "falcon" | "starcoder2" | "minicpm");
    let tables = if config.0["tie_word_embeddings"].as_bool().unwrap_or(ties_by_default) { 1.0 } else { 2.0 };
    let embeddings =
        tables * hidden * get(&["vocab_size", "padded_vocab_size"])? + hidden * (2.0 * layers + 1.0);
    Some((embeddings, layers * attention + feed_forward))
}
