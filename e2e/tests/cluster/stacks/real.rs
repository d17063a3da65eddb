//! Real vLLM, NATS and Mooncake, started from what the controller wrote.

use std::process::Command;
use std::time::Duration;

use slipway_e2e::http::{Endpoint, metric};
use slipway_e2e::install::{self, Vllm};
use slipway_e2e::network::in_private_network;
use slipway_e2e::node::Programs;
use slipway_e2e::process::Process;
use slipway_e2e::{real_stack, unused_address};

use super::*;
use crate::scaling::{by_queue, engine, named};

#[test]
#[ignore = "runs two real vLLMs"]
fn a_prompts_kv_reaches_the_decode_engine_by_transfer() {
    let (vllm, lab) = (Vllm::install().unwrap(), bare_lab(Vec::new()));
    let (_controller, tenant) = (stack_operator(&lab).start().unwrap(), Tenant::within(&lab));
    real_stack::prepare(&lab, &tenant.namespace, &vllm).unwrap();
    tenant.create(STACKS, real_stack::service(&vllm, CHAT));
    real_stack::wait_until_ready(&lab, &tenant.namespace, CHAT, |_| {}).unwrap();
    let [proxy, prefill, decode] = ["proxy-server", "engine-pd-prefill", "engine-pd-decode"]
        .map(|it| real_stack::endpoint(&lab, &tenant.namespace, it).unwrap());
    let ask = |question: &Value| {
        let mut answer = String::new();
        proxy.chat(question, Duration::from_secs(300), |text| answer += text).unwrap();
        answer
    };
    wait_for("the proxy", || proxy.get("/health")).unwrap();

    let answer = ask(&real_stack::question());
    let ([transferred, computed], [_, prefilled]) =
        (real_stack::prompt_tokens(&decode).unwrap(), real_stack::prompt_tokens(&prefill).unwrap());
    eprintln!(
        "decode: {transferred} prompt tokens by transfer and {computed} computed; prefill: {prefilled} computed. {answer}"
    );
    assert!(
        answer.to_lowercase().contains("ramp")
            && transferred > 256.0
            && computed <= 1.0
            && prefilled >= transferred
    );

    ask(&crate::real_vllm::question(4));
    assert_eq!(
        real_stack::prompt_tokens(&prefill).unwrap()[1],
        prefilled,
        "a short prompt goes straight to decode"
    );
    assert_eq!(
        metric(&proxy.get("/metrics").unwrap(), "vllm:prompt_tokens_total"),
        [&prefill, &decode]
            .map(|it| metric(&it.get("/metrics").unwrap(), "vllm:prompt_tokens_total"))
            .iter()
            .sum::<f64>()
    );

    // A scaler takes the idle prefill engine away, and decode does the whole job.
    let mut scaler = by_queue(named("Deployment", "chat-engine-pd-prefill"), json!([engine(8)]));
    scaler["minReplicas"] = 0.into();
    tenant.add("elasticscalers", "ElasticScaler", "load".into(), scaler);
    tenant.until_size(DEPLOYMENTS, "chat-engine-pd-prefill", 0);
    tenant.stack_says(READY, &[]);
    assert!(ask(&real_stack::question()).to_lowercase().contains("ramp"));
    tenant.until_size(DEPLOYMENTS, "chat-engine-pd-prefill", 0);
}

#[test]
#[ignore = "fetches NATS and BusyBox"]
fn a_real_nats_server_clears_eagle_eyes_wait() {
    let (lab, nats) = (bare_lab(Vec::new()), unused_address().unwrap());
    // The lab has no DNS, so an `nc` before BusyBox's own puts this address in place of the Service's.
    let (folder, busybox) = (lab.folder().join("busybox"), install::BUSYBOX.program("busybox").unwrap());
    std::fs::create_dir(&folder).unwrap();
    let script = format!(
        "#!/bin/sh\n[ \"$3:$4\" = nats.nats:4222 ] && exec {} nc \"$1\" \"$2\" {} {}\n",
        busybox.display(),
        nats.ip(),
        nats.port()
    );
    std::fs::write(folder.join("nc"), script).unwrap();
    std::fs::set_permissions(folder.join("nc"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    lab.add_image("busybox:1.36.1", Image::Local(Programs { path: Some(folder), ..Programs::default() }))
        .unwrap();

    let (_controller, tenant) = (stack_operator(&lab).start().unwrap(), Tenant::within(&lab));
    let mut spec = plain(aggregated());
    spec["components"]["eagleEye"] =
        json!({ "hardwareMonitor": { "enabled": true }, "hardwareDiagnosis": { "enabled": true } });
    tenant.stack(CHAT, spec);
    tenant.stack_says("EagleEyeNotReady", &["NATSMissing", "there is no Service nats"]);
    Tenant::called(&lab, "nats").add(
        "services",
        "Service",
        "nats".into(),
        json!({ "ports": [{ "port": 4222 }] }),
    );
    tenant.stack_says("EagleEyeNotReady", &["NATSMissing", "nothing answers at nats.nats:4222"]);

    let mut server = Command::new(install::NATS.program("nats-server").unwrap());
    let _server = Process::start(
        server.args(["--addr", &nats.ip().to_string(), "--port", &nats.port().to_string()]),
        &lab.folder().join("nats.log"),
    )
    .unwrap();
    tenant.stack_says(READY, &[]);
}

/// In a network of its own, since the master listens on every address.
#[test]
#[ignore = "fetches Mooncake"]
fn a_real_mooncake_master_starts_from_our_command() {
    let prefix = install::MOONCAKE.path().unwrap();
    in_private_network(|| {
        let lab = bare_lab(Vec::new());
        let env = vec![("LD_LIBRARY_PATH".to_owned(), prefix.join("lib").display().to_string())];
        lab.add_image(
            "openfuyao/ascend/vllm-ascend",
            Image::Local(Programs { path: Some(prefix.join("bin")), env, ..Programs::default() }),
        )
        .unwrap();
        let (_controller, tenant) = (stack_operator(&lab).start().unwrap(), Tenant::within(&lab));
        tenant.stack(CHAT, aggregated());
        tenant.stack_says(READY, &[]);
        let rpc = real_stack::endpoint(&lab, &tenant.namespace, "mooncake-master").unwrap().address;
        wait_for("its RPC port", || Ok(std::net::TcpStream::connect(rpc)?)).unwrap();
        let metrics = wait_for("its metrics", || {
            Endpoint::from(std::net::SocketAddr::new(rpc.ip(), 9003)).get("/metrics")
        })
        .unwrap();
        assert!(metrics.contains("master_"), "{metrics}");
    })
    .unwrap();
}
