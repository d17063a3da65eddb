//! Rollouts, probes, hooks and Services on a real kubelet. Run by `cargo xtask test --real-node`.

use std::net::SocketAddr;
use std::path::Path;

use serde_json::{Value, json};
use slipway_e2e::http::Endpoint;
use slipway_e2e::install::{self, Vllm};
use slipway_e2e::node::Image;
use slipway_e2e::real_model::{self, MODEL_NAME};
use slipway_e2e::real_node::{self, OPT_IN, RealNode, confined};
use slipway_e2e::workspace::{self, Profile};
use slipway_e2e::{Options, wait_for};

use crate::disruption::stream_through;
use crate::gateway::under_load;
use crate::real_vllm::{assert_answers_the_question, question, wait_until_serving};
use crate::tenant::*;

pub(crate) const IMAGES: [&str; 2] = ["lab.invalid/engine:1", "lab.invalid/engine:2"];

/// A spec for the real node. The image is nearly empty, so these folders of the machine are mounted in it.
pub(crate) fn on_the_real_node(folders: &[&Path], mut spec: Value) -> Value {
    let named = || {
        folders
            .iter()
            .chain([&Path::new("/usr")])
            .enumerate()
            .map(|(index, path)| (format!("host-{index}"), path.to_path_buf()))
            .collect::<Vec<_>>()
    };
    let volumes: Value = named()
        .into_iter()
        .map(|(name, path)| json!({ "name": name, "hostPath": { "path": path } }))
        .collect();
    let mounts: Value = named()
        .into_iter()
        .map(|(name, path)| json!({ "name": name, "mountPath": path, "readOnly": true }))
        .collect();
    // As OpenShift would: a user that the image does not know.
    let stranger = json!({ "runAsUser": 1_002_700_000, "runAsGroup": 0 });
    spec["podTemplate"] = json!({ "spec": { "securityContext": stranger, "volumes": volumes, "containers": [{ "name": "vllm", "volumeMounts": mounts }] } });
    spec["nodeSelector"] = json!({ "kubernetes.io/hostname": real_node::NAME });
    spec["modelName"] = MODEL_NAME.into();
    if spec["image"].is_null() {
        spec["image"] = IMAGES[0].into();
    }
    spec
}

fn through_the_service(tenant: &Tenant) -> Endpoint {
    let address: SocketAddr =
        format!("{}:8000", text(&tenant.get("services", NAME)["spec"]["clusterIP"])).parse().unwrap();
    wait_for("kube-proxy", || Endpoint::from(address).get("/health")).unwrap();
    address.into()
}

#[test]
#[ignore = "needs root"]
fn a_real_kubelet_runs_our_pods_and_leaves_the_machine_as_it_was() {
    if std::env::var_os(OPT_IN).is_none() {
        return slipway_testing::opt_out("run `cargo xtask test --real-node`");
    }
    install::all(&[install::KUBERNETES]).unwrap();
    let (vllm, simulator) =
        (Vllm::install().unwrap(), workspace::binary("engine-simulator", Profile::Debug).unwrap());
    let inside = || {
        let lab = lab(Options::default());
        let _controller = operator(&lab).start().unwrap();
        let node = RealNode::start(&lab).unwrap();
        node.add_image(&IMAGES, &[("vllm", simulator)], &[]).unwrap();
        node.add_image(&["lab.invalid/bare:1"], &[], &[]).unwrap();
        node.offer("nvidia.com/gpu", "1").unwrap();
        failures_are_read_from_a_real_kubelet(|| Tenant::within(&lab));
        an_update_through_the_service_loses_nothing(&Tenant::within(&lab));
        the_only_gpu_changes_hands_after_the_stream_ends(&Tenant::within(&lab));
        real_vllm_serves_as_a_user_that_its_image_does_not_know(&Tenant::within(&lab), &vllm);
    };
    confined(inside).unwrap();
}

fn failures_are_read_from_a_real_kubelet(new_tenant: impl Fn() -> Tenant) {
    let cases = [
        (
            json!({ "env": env(&[("SIM_FAIL", "torch.OutOfMemoryError: CUDA out of memory.")]) }),
            "GPUOutOfMemory",
        ),
        (json!({ "extraArgs": ["--enable-metrics"] }), "UnknownArgument"),
        (
            json!({ "env": env(&[("SIM_STARTUP_MS", "720000")]), "startupProbe": { "failureThreshold": 2 } }),
            "StartupTimedOut",
        ),
        (json!({ "apiKeySecretRef": { "name": "absent", "key": "k" } }), "SecretMissing"),
        (json!({ "chatTemplateRef": { "name": "absent", "key": "k" } }), "VolumeMountFailed"),
        (json!({ "image": "Not/A/Name" }), "ImagePullFailed"),
        (json!({ "image": "localhost:1/absent" }), "ImagePullFailed"),
        (json!({ "image": "lab.invalid/bare:1" }), "CommandNotFound"),
    ];
    let started = cases.map(|(spec, reason)| {
        let tenant = new_tenant();
        tenant.declare(on_the_real_node(&[], spec));
        (tenant, reason)
    });
    for (tenant, reason) in started {
        eprintln!("{reason}: {}", tenant.expect(reason)["message"]);
        tenant.delete(SERVICES, NAME);
    }
}

fn an_update_through_the_service_loses_nothing(tenant: &Tenant) {
    tenant.serve(on_the_real_node(
        &[],
        json!({ "env": env(&[("SIM_TOKEN_MS", "100")]), "extraArgs": ["--disable-log-stats"] }),
    ));
    let service = through_the_service(tenant);
    for edit in [json!({ "extraArgs": null }), json!({ "image": IMAGES[1] })] {
        let (finished, failures) = under_load(tenant, &service, &question(200), edit);
        assert!(finished > 0 && failures.is_empty(), "{failures:?}");
    }
    tenant.engine().call("/sim/die", Some(&json!({}))).unwrap_err();
    assert!(tenant.events("GPUKernelFault")[0].contains("illegal memory access"));
    tenant.delete(SERVICES, NAME);
}

fn the_only_gpu_changes_hands_after_the_stream_ends(tenant: &Tenant) {
    tenant.serve(on_the_real_node(
        &[],
        json!({ "resources": gpus(1), "env": env(&[("SIM_TOKEN_MS", "100")]) }),
    ));
    stream_through(&through_the_service(tenant), question(300), || {
        tenant.edit(json!({ "image": IMAGES[1] }))
    })
    .unwrap();
    tenant.expect("Serving");
    assert_eq!(tenant.pods()[0]["spec"]["containers"][0]["image"], IMAGES[1]);
    tenant.delete(SERVICES, NAME);
}

fn real_vllm_serves_as_a_user_that_its_image_does_not_know(tenant: &Tenant, vllm: &Vllm) {
    tenant.lab.add_claim(&tenant.namespace, real_model::CLAIM, &vllm.model).unwrap();
    let Image::Local(programs) = vllm.image() else { unreachable!() };
    let path = format!("{}:/usr/bin", vllm.programs.display());
    let variables: Vec<_> = programs
        .env
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_str()))
        .chain([("PATH", path.as_str())])
        .collect();
    let mut spec = real_model::service(vllm, NAME)["spec"].take();
    (spec["image"], spec["env"]) = ("lab.invalid/bare:1".into(), env(&variables));
    tenant.declare(on_the_real_node(&[vllm.programs.parent().unwrap()], spec));
    wait_until_serving(tenant);
    assert_answers_the_question(&through_the_service(tenant));
}
