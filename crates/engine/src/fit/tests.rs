use serde_json::{Value, json};

use super::*;

const GIB: u64 = 1 << 30;

fn dense(
    family: &str,
    [layers, heads, kv_heads, hidden, inner, vocabulary, longest]: [u64; 7],
    tied: bool,
) -> Value {
    json!({
        "model_type": family, "num_hidden_layers": layers, "num_attention_heads": heads, "num_key_value_heads": kv_heads,
        "hidden_size": hidden, "intermediate_size": inner, "vocab_size": vocabulary, "max_position_embeddings": longest,
        "tie_word_embeddings": tied,
    })
}

fn llama_8b() -> Value {
    dense("llama", [32, 32, 8, 4096, 14336, 128_256, 131_072], false)
}

fn on(gibibytes: u64, context: u64) -> Setting {
    Setting {
        gpu_bytes: gibibytes * GIB,
        utilization: 0.9,
        working_bytes: WORKING_BYTES,
        cache_bytes: None,
        cache_value_bytes: 2,
        tensor_parallel: 1,
        pipeline_parallel: 1,
        context,
    }
}

fn known(config: &Value) -> (Shape, u64) {
    let shape = Shape::of(config).unwrap();
    let weights = Weights::ConfigOnly.bytes(config, &shape, Precision::Half).unwrap_or(0);
    (shape, weights)
}

fn per_token(config: &Value, tensor_parallel: u64) -> u64 {
    estimate(&known(config).0, 0, Setting { tensor_parallel, ..on(80, 16) }).kv_bytes_per_token
}

#[test]
fn well_known_models_give_their_published_sizes() {
    for (config, kv_bytes, parameters) in [
        (llama_8b(), 131_072, 8_030_261_248_u64),
        (dense("qwen2", [28, 12, 2, 1536, 8960, 151_936, 32768], true), 28_672, 1_543_714_304),
        (dense("llama", [30, 9, 3, 576, 1536, 49152, 8192], true), 23_040, 134_515_008),
    ] {
        assert_eq!(per_token(&config, 1), kv_bytes);
        assert!(known(&config).1.abs_diff(2 * parameters) < parameters / 1000, "{config}");
    }
}

#[test]
fn kv_heads_are_split_down_to_one_and_latent_attention_is_not() {
    assert_eq!([2, 8, 16].map(|gpus| per_token(&llama_8b(), gpus)), [65_536, 16_384, 16_384]);
    let deepseek = json!({
        "model_type": "deepseek_v3", "num_hidden_layers": 61, "num_attention_heads": 128, "hidden_size": 7168, "kv_lora_rank": 512,
        "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128, "q_lora_rank": 1536, "vocab_size": 129_280,
        "intermediate_size": 18432, "moe_intermediate_size": 2048, "n_routed_experts": 256, "n_shared_experts": 1, "first_k_dense_replace": 3,
    });
    assert_eq!([1, 8].map(|gpus| per_token(&deepseek, gpus)), [70_272; 2]);
    assert_eq!(known(&deepseek).1 / 2 / 1_000_000_000, 671);

    // Its index states the size at 16 bits, though its files hold 8.
    let (mut quantized, shape) = (deepseek.clone(), known(&deepseek).0);
    quantized["quantization_config"] = json!({"quant_method": "fp8"});
    let bytes = |stated| {
        Weights::Index(stated)
            .cross_checked(&quantized, &shape)
            .bytes(&quantized, &shape, Precision::Half)
            .unwrap()
    };
    assert_eq!([1_369_062_772_000, 689_000_000_000].map(|stated| bytes(stated) / 1_000_000_000), [672, 689]);
}

#[test]
fn each_familys_spelling_is_read() {
    let falcon = json!({"model_type": "falcon", "n_layer": 32, "n_head": 71, "hidden_size": 4544, "multi_query": true, "num_kv_heads": 71});
    assert_eq!(per_token(&falcon, 1), 2 * 32 * 64 * 2);
    let glm = json!({"model_type": "chatglm", "num_layers": 28, "num_attention_heads": 32, "kv_channels": 128, "multi_query_group_num": 2});
    assert_eq!(per_token(&glm, 1), 28_672);
    let mut text = dense("qwen3", [28, 16, 8, 1024, 3072, 151_936, 40960], true);
    text["head_dim"] = 128.into();
    assert_eq!(per_token(&json!({"model_type": "llava", "text_config": text}), 1), 114_688);
}

#[test]
fn settings_that_a_multimodal_model_leaves_to_the_library_are_filled_in() {
    let text = json!({"model_type": "gemma3_text", "hidden_size": 2560, "num_hidden_layers": 34, "sliding_window": 1024});
    let gemma = json!({"model_type": "gemma3", "text_config": text});
    let shape = known(&gemma).0;
    assert_eq!(
        (per_token(&gemma, 1), shape.sliding, shape.longest_context),
        (139_264, Some((29, 1024)), Some(131_072))
    );
}

#[test]
fn what_is_not_known_is_not_guessed() {
    assert!(matches!(Shape::of(&dense("jamba", [1; 7], true)), Err(Unknown::Architecture(_))));
    assert_eq!(
        Shape::of(&dense("llama", [32, 0, 8, 1, 1, 1, 1], true)),
        Err(Unknown::Setting("num_attention_heads"))
    );
}

#[test]
fn float32_tensors_count_at_the_precision_they_run_at() {
    let mut tensors = Tensors::default();
    let header = json!({"__metadata__": {}, "a": {"dtype": "F32", "data_offsets": [0, 400]}, "q": {"dtype": "I32", "data_offsets": [400, 440]}});
    tensors.add(&header, &json!({})).unwrap();
    let bytes =
        |precision| Weights::Headers(tensors).bytes(&llama_8b(), &known(&llama_8b()).0, precision).unwrap();
    assert_eq!([bytes(Precision::Half), bytes(Precision::Single)], [240, 440]);
}

#[test]
fn each_misfit_has_its_cause_and_every_suggestion_fits() {
    let (shape, weights) = known(&llama_8b());
    for (setting, cause) in [
        (on(24, 131_072), Misfit::KVCacheTooSmall),
        (on(16, 4096), Misfit::GPUOutOfMemory),
        (on(80, 200_000), Misfit::ContextTooLong),
        (Setting { tensor_parallel: 3, ..on(80, 4096) }, Misfit::TensorParallelMismatch),
    ] {
        assert_eq!(estimate(&shape, weights, setting).cause, Some(cause));
        let nearest = suggestions(&shape, weights, setting);
        assert!(!nearest.is_empty(), "{cause:?}");
        for change in nearest {
            let changed = Setting {
                context: change.max_model_len.unwrap_or(setting.context),
                utilization: change.gpu_memory_utilization.unwrap_or(setting.utilization),
                tensor_parallel: change.tensor_parallel_size.unwrap_or(setting.tensor_parallel),
                ..setting
            };
            assert!(estimate(&shape, weights, changed).fits, "{change:?}");
        }
    }
    let longest = estimate(&shape, weights, on(24, 131_072)).max_model_len;
    assert_eq!(
        [longest, longest + 1].map(|context| estimate(&shape, weights, on(24, context)).fits),
        [true, false]
    );
}
