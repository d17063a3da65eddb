use serde_json::{Value, json};
use slipway_e2e::{Options, install};

use crate::tenant::*;

fn whole_life(tenant: &Tenant) {
    tenant
        .lab
        .apply(&tenant.manifest(NAME, json!({ "resources": { "requests": { "cpu": 0.5 } } })).to_string())
        .unwrap();
    let status = tenant.expect("Serving");
    assert_eq!(
        [&status["phase"], &status["deploymentName"], &status["serviceName"]],
        ["Running", NAME, NAME]
    );
    assert_eq!(status["url"], format!("http://model.{}.svc:8000", tenant.namespace));
    for (name, state) in
        [("Available", "True"), ("DeploymentReady", "True"), ("Reconciling", "False"), ("Stalled", "False")]
    {
        assert_eq!(condition(&status, name)["status"], state, "{name}");
    }
    assert!(tenant.kubectl("get vllm").contains("Serving"));

    let first = tenant.pod_names();
    tenant.kubectl("scale vllmservice/model --replicas=3");
    assert_eq!(tenant.expect("Serving")["readyReplicas"], 3);
    assert!(tenant.pod_names().contains(&first[0]), "scaling restarted a pod");
    let scale = tenant.get(SERVICES, "model/scale");
    assert_eq!(
        scale["status"],
        json!({ "replicas": 3, "selector": "app.kubernetes.io/instance=model,app.kubernetes.io/name=vllmservice" })
    );
    tenant.until("poddisruptionbudgets", NAME, |budget| budget["spec"]["maxUnavailable"] == 1);

    tenant.edit(json!({ "image": "inert:2", "port": 9000, "replicas": 1 }));
    tenant.expect("Serving");
    assert_eq!(
        tenant.pods().iter().map(|pod| &pod["spec"]["containers"][0]["image"]).collect::<Vec<_>>(),
        ["inert:2"]
    );
    assert_eq!(tenant.get("services", NAME)["spec"]["ports"][0]["port"], 9000);
    tenant.until_gone("poddisruptionbudgets", NAME);

    let before = tenant.get("services", NAME)["metadata"]["uid"].clone();
    tenant.delete("services", NAME);
    tenant.until("services", NAME, |service| service["metadata"]["uid"] != before);

    tenant.kubectl("delete vllmservice/model --cascade=foreground");
    for plural in ["deployments", "services", "pods"] {
        tenant.until(plural, "", |all| all["items"] == json!([]));
    }
}

#[test]
fn a_service_is_created_scaled_changed_and_collected() {
    whole_life(&Tenant::new());
}

#[test]
#[ignore = "slow"]
fn the_crd_and_a_whole_life_work_on_kubernetes_1_25() {
    let lab = lab(Options { kubernetes: install::OLDEST_KUBERNETES, ..Options::default() });
    assert_eq!(lab.get("/version").unwrap()["minor"], "25");
    let _controller = operator(&lab).start().unwrap();
    let tenant = Tenant::within(&lab).with_node("0");
    whole_life(&tenant);
    crate::bad_input::refused_at_apply(&tenant);
    crate::bad_input::leaves_anothers_deployment_alone(&Tenant::within(&lab).with_node("0"));
}

#[test]
fn the_reference_manifest_applies_unchanged() {
    let tenant = Tenant { namespace: "ai-demo".into(), ..Tenant::new() };
    tenant.lab.apply(include_str!("../../fixtures/vllmservice-basic.yaml")).unwrap();
    tenant.expect_of("qwen-demo", "StorageReady", "PVCBound");
    let (deployment, service) = (tenant.get("deployments", "qwen-demo"), tenant.get("services", "qwen-demo"));
    let selector =
        json!({ "app.kubernetes.io/name": "vllmservice", "app.kubernetes.io/instance": "qwen-demo" });
    let mut labels = tenant.get(SERVICES, "qwen-demo")["spec"]["labels"].take();
    labels.as_object_mut().unwrap().extend(selector.as_object().unwrap().clone());
    labels["app.kubernetes.io/managed-by"] = "vllmservice-operator".into();
    assert_eq!(
        [&deployment["spec"]["selector"]["matchLabels"], &service["spec"]["selector"]],
        [&selector; 2]
    );
    for metadata in
        [&deployment["metadata"], &deployment["spec"]["template"]["metadata"], &service["metadata"]]
    {
        assert_eq!(metadata["labels"], labels);
    }
    assert_eq!(
        service["spec"]["ports"],
        json!([{ "name": "http", "port": 8000, "protocol": "TCP", "targetPort": "http" }])
    );
    assert_eq!(deployment["metadata"]["ownerReferences"][0]["controller"], true);
    let arguments: Vec<String> =
        engine_container(&deployment)["args"].as_array().unwrap().iter().map(text).collect();
    let expected = "/data/models/Qwen2.5-1.5B-Instruct --served-model-name qwen2.5-1.5b-instruct --host 0.0.0.0 --port 8000 \
        --dtype auto --max-model-len 4096 --gpu-memory-utilization 0.75 --max-num-seqs 8";
    assert_eq!(arguments.join(" "), expected);

    // What the CLI renders offline, from what kubectl prints, is what the controller made.
    let rendered: Value = serde_json::from_str(
        &tenant.slipway("render -f - -o json", &tenant.kubectl("get vllm -o yaml")).unwrap(),
    )
    .unwrap();
    for (offline, live) in rendered["items"].as_array().unwrap().iter().zip([&deployment, &service]) {
        let template_hash = "slipway.aiinfra.example.com/pod-template";
        assert_eq!(
            offline["metadata"]["annotations"][template_hash],
            live["metadata"]["annotations"][template_hash]
        );
        assert_eq!(
            [&offline["kind"], &offline["metadata"]["labels"]],
            [&live["kind"], &live["metadata"]["labels"]]
        );
    }
}

#[test]
fn every_field_is_explained() {
    fn undescribed(schema: &Value, path: &str) -> Vec<String> {
        let fields = schema["properties"]
            .as_object()
            .into_iter()
            .chain(schema["items"]["properties"].as_object())
            .flatten();
        let of_field = |(name, field): (&String, &Value)| {
            let path = format!("{path}.{name}");
            undescribed(field, &path).into_iter().chain(field["description"].is_null().then_some(path))
        };
        fields.flat_map(of_field).collect()
    }
    let tenant = Tenant::new();
    let crd = tenant
        .lab
        .get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/vllmservices.aiinfra.example.com")
        .unwrap();
    assert_eq!(undescribed(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"], ""), [""; 0]);
    assert!(tenant.kubectl("explain vllmservice.spec.engineArgs.maxModelLen").contains("4096"));
}

#[test]
fn edited_children_are_repaired_and_others_fields_are_kept() {
    let tenant = Tenant::new();
    tenant.serve(json!({ "labels": { "team": "a" } }));
    let original = tenant.get("deployments", NAME)["spec"]["template"].take();
    let container = "/spec/template/spec/containers/0";
    for (op, path, value) in [
        ("replace", format!("{container}/image"), json!("inert:other")),
        ("remove", format!("{container}/livenessProbe"), Value::Null),
        ("remove", "/spec/template/spec/automountServiceAccountToken".into(), Value::Null),
        ("add", format!("{container}/args/-"), json!("--enforce-eager")),
        ("replace", format!("{container}/ports/0/containerPort"), json!(9)),
        ("replace", format!("{container}/readinessProbe"), json!({"tcpSocket":{"port":9}})),
    ] {
        tenant.kubectl(&format!(
            "patch deployment/model --type=json -p {}",
            json!([{ "op": op, "path": path, "value": value }])
        ));
        tenant.until("deployments", NAME, |deployment| deployment["spec"]["template"] == original);
    }
    tenant.patch(
        "services",
        NAME,
        json!({ "spec": { "ports": [{ "name": "http", "port": 1 }], "selector": { "more": "x" } } }),
    );
    tenant.until("services", NAME, |service| {
        service["spec"]["ports"][0]["port"] == 8000 && service["spec"]["selector"]["more"].is_null()
    });
    // The label by which it is watched.
    tenant.kubectl("label deployment/model app.kubernetes.io/managed-by-");
    tenant.until("deployments", NAME, |deployment| {
        deployment["metadata"]["labels"]["app.kubernetes.io/managed-by"].is_string()
    });

    tenant.kubectl("annotate deployment/model service/model theirs=kept");
    tenant.kubectl("set env deployment/model THEIRS=kept");
    tenant.kubectl("rollout restart deployment/model");
    tenant.edit(json!({ "image": "inert:2", "labels": { "team": null } }));
    tenant.expect("Serving");
    let deployment = tenant.get("deployments", NAME);
    for child in [&deployment, &tenant.get("services", NAME)] {
        assert_eq!(
            [&child["metadata"]["annotations"]["theirs"], &child["metadata"]["labels"]["team"]],
            [&json!("kept"), &Value::Null]
        );
    }
    assert!(engine_container(&deployment)["env"].to_string().contains("THEIRS"));
    assert!(
        deployment["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"]
            .is_string()
    );

    tenant.delete("deployments", NAME);
    tenant.until("deployments", NAME, |again| again["metadata"]["uid"] != deployment["metadata"]["uid"]);
}

/// An edit and a change of the plan can meet, during a rollout or while the controller is down. The Deployment's
/// annotations are then not those of the plan.
#[test]
fn an_edit_that_conflicts_with_our_fields_is_repaired_when_the_plan_has_changed_too() {
    let tenant = Tenant::new();
    tenant.serve(json!({ "env": [{ "name": "OURS", "value": "1" }] }));
    let deployment = tenant.get("deployments", NAME);
    let container = "/spec/template/spec/containers/0";
    let variables = engine_container(&deployment)["env"].as_array().unwrap();
    let ours = variables.iter().position(|it| it["name"] == "OURS").unwrap();
    let from_a_field =
        json!({ "name": "OURS", "valueFrom": { "fieldRef": { "fieldPath": "metadata.name" } } });
    let edits = [
        (format!("{container}/readinessProbe"), json!({ "tcpSocket": { "port": 9 } })),
        (format!("{container}/env/{ours}"), from_a_field),
    ];
    for outdated in [&["applied"][..], &["pod-intent", "pod-template"]] {
        for (path, value) in &edits {
            let marks = outdated.iter().map(|mark| {
                let path = format!("/metadata/annotations/slipway.aiinfra.example.com~1{mark}");
                json!({ "op": "replace", "path": path, "value": "earlier" })
            });
            let patch =
                Value::from_iter(marks.chain([json!({ "op": "replace", "path": path, "value": value })]));
            tenant.kubectl(&format!("patch deployment/model --type=json -p {patch}"));
            tenant.until("deployments", NAME, |live| {
                live["spec"]["template"] == deployment["spec"]["template"]
            });
        }
    }
    tenant.expect("Serving");
}

#[test]
fn old_pods_do_not_make_a_new_spec_ready() {
    let tenant = Tenant::new();
    let old = tenant.serve(json!({}));
    tenant.edit(json!({ "image": "silent:2" }));
    let status = tenant.expect_of(NAME, "DeploymentReady", "DeploymentProgressing");
    assert_eq!(
        [&condition(&status, "Ready")["status"], &condition(&status, "Reconciling")["status"]],
        ["False", "True"]
    );
    assert_eq!(status["readyReplicas"], 1);
    assert!(tenant.pod_names().contains(&old[0]));
}

#[test]
fn zero_replicas_keeps_the_service_and_the_template() {
    let tenant = Tenant::new();
    tenant.serve(json!({}));
    let template = tenant.get("deployments", NAME)["spec"]["template"].take();
    tenant.edit(json!({ "replicas": 0 }));
    assert_eq!(tenant.expect("ScaledToZero")["phase"], "Pending");
    assert_eq!(tenant.get("deployments", NAME)["spec"]["replicas"], 0);
    tenant.get("services", NAME);
    tenant.edit(json!({ "replicas": 1 }));
    tenant.expect("Serving");
    assert_eq!(tenant.get("deployments", NAME)["spec"]["template"], template);
}

#[test]
fn a_count_set_on_the_deployment_stands_until_ours_changes_and_outlasts_a_suspension() {
    let tenant = Tenant::new();
    tenant.serve(json!({}));
    let count = || tenant.get("deployments", NAME)["spec"]["replicas"].take();
    tenant.kubectl("scale deployment/model --replicas=3");
    tenant.expect_of(NAME, "ReplicasYielded", "DeploymentScaledDirectly");
    tenant.edit(json!({ "suspend": true }));
    tenant.expect("Suspended");
    assert_eq!(count(), 0);
    tenant.edit(json!({ "suspend": false, "image": "inert:2" }));
    tenant.expect("Serving");
    assert_eq!(count(), 3);
    tenant.edit(json!({ "replicas": 2 }));
    assert!(condition(&tenant.expect("Serving"), "ReplicasYielded").is_null());
    assert_eq!(count(), 2);
}

#[test]
fn children_orphaned_on_purpose_stay_and_are_taken_back_without_a_restart() {
    let tenant = Tenant::new();
    let pods = tenant.serve(json!({}));
    tenant.kubectl("delete vllmservice/model --cascade=orphan");
    tenant.settle();
    assert!(tenant.get("deployments", NAME)["metadata"]["ownerReferences"].is_null());
    assert_eq!(tenant.serve(json!({})), pods);
}

#[test]
fn what_an_earlier_service_of_the_name_left_goes_without_the_garbage_collector() {
    let lab = lab(Options { workloads: false, ..Options::default() });
    let (_controller, tenant) = (operator(&lab).start().unwrap(), Tenant::within(&lab));
    tenant.declare(json!({ "replicas": 2 }));
    tenant.until("poddisruptionbudgets", NAME, |_| true);
    tenant.delete(SERVICES, NAME);
    tenant.declare(json!({}));
    let uid = tenant.get(SERVICES, NAME)["metadata"]["uid"].take();
    for plural in ["deployments", "services"] {
        tenant.until(plural, NAME, |child| child["metadata"]["ownerReferences"][0]["uid"] == uid);
    }
    tenant.until_gone("poddisruptionbudgets", NAME);
}

#[test]
fn the_optional_fields_reach_a_running_engine() {
    let tenant = Tenant::new();
    let folder = tenant.lab.folder().join(&tenant.namespace);
    std::fs::create_dir_all(folder.join("weights")).unwrap();
    std::fs::write(folder.join("weights/config.json"), "{}").unwrap();
    let files = vec![("/models".into(), folder.join("weights"))];
    tenant
        .lab
        .add_image(
            "modelcar",
            slipway_e2e::node::Image::Local(slipway_e2e::node::Programs { files, ..Default::default() }),
        )
        .unwrap();
    tenant.lab.add_claim(&tenant.namespace, "cache", &folder).unwrap();
    tenant.kubectl("create secret generic keys --from-literal=api=open-sesame --from-literal=hub=x");
    tenant.kubectl("create configmap chat --from-literal=t={{x}}");
    let spec = json!({
        "image": "simulator", "modelImage": "modelcar:1", "modelPath": "/models", "modelName": "cost $(HOME)",
        "cache": { "pvcName": "cache" },
        "apiKeySecretRef": { "name": "keys", "key": "api" }, "hfTokenSecretRef": { "name": "keys", "key": "hub" },
        "chatTemplateRef": { "name": "chat", "key": "t" }, "loraAdapters": [{ "name": "sql", "path": "/models/sql" }],
        "envFrom": [{ "configMapRef": { "name": "chat" } }], "extraArgs": ["--max_model_len=512"],
        "service": { "type": "NodePort", "port": 80, "annotations": { "a": "b" } },
        "podTemplate": { "spec": { "containers": [{ "name": "vllm", "resources": { "requests": { "cpu": 0.5 } } }] } },
    });
    tenant.create(SERVICES, tenant.manifest("vllm", spec));
    tenant.expect_of("vllm", "Ready", "Serving");

    let mut engine = tenant.engine();
    assert_eq!(engine.call("/v1/models", None).unwrap().0, 401);
    engine.api_key = Some("open-sesame".into());
    let model = serde_json::from_str::<Value>(&engine.get("/v1/models").unwrap()).unwrap()["data"][0].take();
    assert_eq!([&model["id"], &model["max_model_len"]], [&json!("cost $(HOME)"), &json!(512)]);
    assert!(
        std::path::Path::new(&text(&model["root"])).join("config.json").exists(),
        "the weights were not copied"
    );
    assert_eq!(tenant.pods()[0]["spec"]["enableServiceLinks"], false);
    let service = tenant.get("services", "vllm");
    assert_eq!(
        [&service["spec"]["type"], &service["spec"]["ports"][0]["port"]],
        [&json!("NodePort"), &json!(80)]
    );
}
