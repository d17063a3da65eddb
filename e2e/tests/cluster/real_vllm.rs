//! Real vLLM on the CPU, started by the command that the controller wrote.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use slipway_e2e::http::Endpoint;
use slipway_e2e::install::Vllm;
use slipway_e2e::process::Scratch;
use slipway_e2e::real_model::{self, MODEL_NAME};
use slipway_e2e::{Controller, Lab, Options, wait_for, wait_up_to, workspace};

use crate::alerts::Prometheus;
use crate::disruption::stream_through;
use crate::tenant::*;

pub(crate) fn question(tokens: u32) -> Value {
    let messages = json!([{ "role": "user", "content": "What is the capital of France?" }]);
    json!({ "model": MODEL_NAME, "messages": messages, "max_tokens": tokens, "temperature": 0, "ignore_eos": true })
}

pub(crate) fn assert_answers_the_question(engine: &Endpoint) {
    let mut answer = String::new();
    engine.chat(&question(12), Duration::from_secs(120), |piece| answer += piece).unwrap();
    assert!(answer.contains("Paris"), "{answer}");
}

/// A tenant with the model on a claim, and a spec that serves it.
pub(crate) fn with_model(lab: &Arc<Lab>, vllm: &Vllm) -> (Tenant, Value) {
    lab.add_image("real-vllm", vllm.image()).unwrap();
    let tenant = Tenant::within(lab).with_node("0");
    lab.add_claim(&tenant.namespace, real_model::CLAIM, &vllm.model).unwrap();
    let mut spec = real_model::service(vllm, NAME)["spec"].take();
    spec["image"] = "real-vllm".into();
    (tenant, spec)
}

pub(crate) fn wait_until_serving(tenant: &Tenant) -> Value {
    real_model::wait_until_serving(&tenant.lab, &tenant.namespace, NAME, |_| {}).unwrap()
}

/// With the usual stall timeout, since an engine that shares two cores with other tests can be slow.
pub(crate) fn own_lab() -> (Arc<Lab>, Controller) {
    let lab = lab(Options { crds: optional_crds().split_off(1), ..Options::default() });
    let controller = operator(&lab).start().unwrap();
    (lab, controller)
}

/// One test, so that vLLM is started once.
#[test]
fn real_vllm_answers_and_agrees_with_what_we_assume_of_it() {
    let (vllm, (lab, _controller)) = (Vllm::install().unwrap(), own_lab());
    let (tenant, mut spec) = with_model(&lab, &vllm);
    tenant.kubectl("create secret generic keys --from-literal=api=open-sesame");
    spec["apiKeySecretRef"] = json!({ "name": "keys", "key": "api" });
    spec["drainTimeoutSeconds"] = 900.into();
    spec["monitoring"] = json!({ "enabled": true, "alerts": true });
    let metric = json!({ "name": "vllm_queue", "query": "sum by (namespace, pod) (vllm:num_requests_waiting)", "targetValue": 5 });
    spec["autoScaling"] = json!({ "enabled": true, "maxReplicas": 1, "customMetrics": [metric] });
    tenant.declare(spec);
    let pod = wait_until_serving(&tenant);
    let engine = Endpoint { api_key: Some("open-sesame".into()), ..real_model::endpoint(&pod).unwrap() };

    let model = serde_json::from_str::<Value>(&engine.get("/v1/models").unwrap()).unwrap()["data"][0].take();
    assert_eq!(
        [&model["id"], &model["root"], &model["max_model_len"]],
        [&json!(MODEL_NAME), &json!(vllm.model), &json!(2048)]
    );
    assert_answers_the_question(&engine);

    simulator_agrees(&lab, &engine);
    crate::router::real::every_inference_route_passes(&engine);
    fit_agrees(&tenant);
    prometheus_evaluates_our_queries(&tenant, &engine);

    // The hook's own wait is 5 s, so the stream goes on only if it reads the engine's real counts.
    let (name, started) = (text(&pod["metadata"]["name"]), std::time::Instant::now());
    stream_through(&engine, question(300), || tenant.edit(json!({ "suspend": true }))).unwrap();
    eprintln!("the stream ran for {:.0?} after its pod was told to go", started.elapsed());
    tenant.until_gone("pods", &name);
}

fn simulator_agrees(lab: &Arc<Lab>, real: &Endpoint) {
    let tenant = Tenant::within(lab).with_node("0");
    tenant.serve(json!({ "image": "simulator", "modelName": MODEL_NAME, "engineArgs": { "maxModelLen": 2048 }, "env": env(&[("VLLM_API_KEY", "open-sesame")]) }));
    let simulator = Endpoint { address: tenant.engine().address, ..real.clone() };
    // The second is also the watchdog's test request.
    let one_token = json!({ "prompt": "Hello", "max_tokens": 1 });
    let requests = [
        ("/health", None),
        ("/v1/completions", Some(one_token.clone())),
        ("/invocations", Some(one_token)),
        ("/v1/models", None),
        ("/metrics", None),
        ("/tokenize", Some(json!({ "prompt": "Hello" }))),
        ("/v1/chat/completions", Some(question(1))),
        ("/v1/chat/completions", Some(question(5000))),
        ("/v1/completions", Some(json!({ "model": "absent", "prompt": "Hello" }))),
    ];
    for api_key in [real.api_key.clone(), None] {
        for (path, body) in &requests {
            let [theirs, ours] = [real, &simulator].map(|engine| {
                Endpoint { api_key: api_key.clone(), ..engine.clone() }.call(path, body.as_ref()).unwrap()
            });
            assert_eq!(theirs.0, ours.0, "{path} with the key {api_key:?}: {}", theirs.1);
        }
    }
    let [theirs, ours] = [real, &simulator].map(|engine| {
        let scrape = engine.get("/metrics").unwrap();
        scrape
            .lines()
            .filter(|line| line.starts_with("vllm:"))
            .map(|line| line.split('{').next().unwrap().to_owned())
            .collect::<BTreeSet<_>>()
    });
    assert!(ours.len() >= 10 && ours.is_subset(&theirs), "vLLM lacks {:?}", ours.difference(&theirs));
}

fn fit_agrees(tenant: &Tenant) {
    let log = tenant.kubectl("logs deployment/model");
    let logged: f64 = log
        .split("KV cache size: ")
        .nth(1)
        .unwrap()
        .split(' ')
        .next()
        .unwrap()
        .replace(',', "")
        .parse()
        .unwrap();
    // The lab tells the engine its cache's size.
    let answer = tenant.slipway(
        "fit -f - --gpu-memory 16Gi --kv-cache-memory-bytes 1Gi -o json",
        &tenant.kubectl("get vllm/model -o yaml"),
    );
    let fit: Value = serde_json::from_str(&answer.unwrap()).unwrap();
    eprintln!("vLLM logged a cache of {logged} tokens; fit gives {}", fit["kvCacheTokens"]);
    assert!((fit["kvCacheTokens"].as_f64().unwrap() / logged - 1.0).abs() < 0.02);
    assert_eq!(
        [&fit["fits"], &fit["kvBytesPerToken"], &fit["weightsBytes"]],
        [&json!(true), &json!(23_040), &json!(269_030_016)]
    );
}

fn prometheus_evaluates_our_queries(tenant: &Tenant, engine: &Endpoint) {
    let rules = tenant.get("prometheusrules", NAME)["spec"].take();
    let prometheus =
        Prometheus::start(&tenant.namespace, &rules, &[("p", engine.address, "/metrics".into())]);
    let has_series =
        |query: &str| drop(wait_for(query, || prometheus.query(query)?.pop().context("no series")).unwrap());

    has_series("vllm_queue");
    let evaluated = wait_for("every rule", || {
        let all: Vec<Value> = prometheus.get("rules")?["groups"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|group| group["rules"].as_array().unwrap().clone())
            .collect();
        ensure!(
            all.iter()
                .all(|rule| rule["health"] == "ok"
                    && (rule["type"] == "recording" || rule["state"] == "inactive")),
            "{all:?}"
        );
        Ok(all)
    });
    assert_eq!(evaluated.unwrap().len(), 6);
    // A quiet alert could be one that reads nothing, so each is asked again with a threshold that always holds.
    for rule in rules["groups"][0]["rules"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|rule| rule["labels"]["severity"] == "warning")
    {
        has_series(&text(&rule["expr"]).replace(" > ", " != -1 - "));
    }
    let dashboard: Value =
        serde_json::from_slice(&std::fs::read(workspace::root().join("deploy/grafana/vllm.json")).unwrap())
            .unwrap();
    for target in
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        has_series(
            &text(&target["expr"])
                .replace("$namespace", &tenant.namespace)
                .replace("$service", NAME)
                .replace("$__rate_interval", "1m"),
        );
    }
}

#[test]
#[ignore = "starts real vLLM eight times"]
fn real_vllms_failures_get_their_reasons_from_its_first_exit() {
    let (vllm, (lab, _controller)) = (Vllm::install().unwrap(), own_lab());
    let scratch = Scratch::new().unwrap();
    // A copy of the model with one file changed.
    let changed = |name: &str, file: &str, content: &[u8]| {
        let folder = scratch.path().join(name);
        std::fs::create_dir(&folder).unwrap();
        for entry in std::fs::read_dir(&vllm.model).unwrap().flatten().filter(|it| it.file_name() != file) {
            std::os::unix::fs::symlink(entry.path(), folder.join(entry.file_name())).unwrap();
        }
        std::fs::write(folder.join(file), content).unwrap();
        json!(folder)
    };
    let wider = std::fs::read_to_string(vllm.model.join("config.json")).unwrap().replace("1536", "2048");
    let cases = [
        (
            "modelPath",
            changed("lfs", "model.safetensors", b"version https://git-lfs.github.com/spec/v1\n"),
            "WeightsDamaged",
            "LFS",
        ),
        ("modelPath", changed("other", "config.json", wider.as_bytes()), "WeightsMismatch", "config.json"),
        (
            "extraArgs",
            json!(["--enable-auto-tool-choice", "--tool-call-parser=none-such"]),
            "InvalidArgument",
            "a parser",
        ),
        ("extraArgs", json!(["--quantization=awq"]), "InvalidArgument", "remove --quantization"),
        ("modelPath", json!(vllm.model.join("typo")), "ModelNotFound", "spec.modelPath"),
        ("engineArgs", json!({ "maxModelLen": 100_000 }), "ContextTooLong", "maxModelLen to 8192 or less"),
        ("extraArgs", json!(["--enable-metrics"]), "UnknownArgument", "--enable-metrics"),
        // The lab keeps the engine offline.
        ("modelPath", json!("org/absent"), "ModelHubUnreachable", "HF_ENDPOINT"),
    ];
    for (field, value, reason, words) in cases {
        let (tenant, mut spec) = with_model(&lab, &vllm);
        if value.as_str().is_some_and(|path| path.starts_with(scratch.path().to_str().unwrap())) {
            lab.add_claim(&tenant.namespace, "changed", scratch.path()).unwrap();
            spec["storage"] = json!({ "pvcName": "changed", "mountPath": scratch.path() });
        }
        spec[field] = value;
        tenant.declare(spec);
        let first_exit = wait_up_to(Duration::from_secs(600), "the engine to exit", || {
            let state = tenant.pods().pop().context("no pod")?["status"]["containerStatuses"][0].clone();
            let finished = ["state", "lastState"]
                .iter()
                .find_map(|when| state[when]["terminated"]["finishedAt"].as_str().map(String::from));
            Ok(finished.context("running")?.parse::<jiff::Timestamp>()?)
        });
        assert_says(&tenant.expect(reason), &[words]);
        eprintln!(
            "{reason}: at most {:.1} s after the exit",
            jiff::Timestamp::now().duration_since(first_exit.unwrap()).as_secs_f32()
        );
        assert!(tenant.pods()[0]["status"]["containerStatuses"][0]["restartCount"].as_i64() <= Some(1));
        assert_eq!(tenant.list("events").iter().find(|event| event["reason"] == "EngineCrashed"), None);
        tenant.delete(SERVICES, NAME);
    }
}
