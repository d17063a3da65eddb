//! CRDs move only forward. With no real node here, the tests run the init container's command themselves.

use slipway_e2e::Operator;

use super::*;

const CRD: &str = "vllmservices.aiinfra.example.com";

fn run_the_init_container(lab: &Lab) -> Result<String, String> {
    let folder = lab.folder().join("mounted");
    std::fs::create_dir_all(&folder).unwrap();
    let files = lab.get(&format!("/api/v1/namespaces/{HOME}/configmaps/vllm-controller-crds")).unwrap();
    files["data"]
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(name, json)| std::fs::write(folder.join(name), text(json)).unwrap());
    let mut kubeconfig = read(lab.kubeconfig()).remove(0);
    kubeconfig["users"][0]["user"]["token"] =
        lab.kubectl(&["create", "token", "vllm-controller", "-n", HOME], "").unwrap().trim().into();
    std::fs::write(folder.join("kubeconfig"), kubeconfig.to_string()).unwrap();
    let mut controller = Command::new(workspace::binary("vllm-controller", Profile::Debug).unwrap());
    output(
        controller.env_clear().env("KUBECONFIG", folder.join("kubeconfig")).arg("--upgrade-crds").arg(folder),
    )
}

#[test]
fn anothers_crd_is_taken_over_and_upgraded_and_never_loses_a_field() {
    let lab = bare_lab(Options { workloads: false, ..Options::default() });
    let (earlier, run) = (earlier_chart(&lab), |line: &str| helm(install::HELM, Some(&lab), line));
    let has = |field| spec_fields(&mut lab.get(&format!("{CRDS}/{CRD}")).unwrap()).contains_key(field);
    let mut theirs = read(&earlier.join(CRD_IN_CHART)).remove(0);
    spec_fields(&mut theirs).remove("suspend").unwrap();
    lab.apply(&theirs.to_string()).unwrap();

    run(&format!("install slipway {} --skip-crds", earlier.display())).unwrap();
    run_the_init_container(&lab).unwrap();
    assert!(has("suspend") && !has("router"));
    run(&format!("upgrade slipway {}", chart().display())).unwrap();
    run_the_init_container(&lab).unwrap();
    assert!(has("router"));
    run("rollback slipway 1").unwrap();
    run_the_init_container(&lab).unwrap();
    assert!(has("router"));
    run("uninstall slipway --no-hooks").unwrap();
    assert_has(&run(&format!("install slipway {}", earlier.display())).unwrap_err(), &["conflict"]);
    assert!(has("router"));

    run(&format!("install slipway {} --skip-crds", chart().display())).unwrap();
    spec_fields(&mut theirs).insert("forked".to_owned(), json!({ "type": "string" }));
    apply_all(&lab, &[theirs], &[]).unwrap();
    assert_has(&run_the_init_container(&lab).unwrap_err(), &[CRD, "would prune spec.forked"]);
    lab.kubectl(&["delete", "crd", CRD], "").unwrap();
    run_the_init_container(&lab).unwrap();
    assert!(has("router"));
}

#[test]
fn a_spec_from_a_later_release_keeps_its_pods() {
    let lab = lab(Options::default());
    let mut later = read_folder("deploy/crds");
    for crd in later.iter_mut().filter(|crd| text(&crd["spec"]["names"]["kind"]).ends_with("Service")) {
        spec_fields(crd).insert("future".to_owned(), json!({ "type": "boolean" }));
    }
    apply_all(&lab, &later, &[]).unwrap();
    let _controllers = ["vllm-controller", "infernex-controller"]
        .map(|name| Operator::new(&lab, name, Profile::Debug).unwrap().start().unwrap());
    let tenant = Tenant::within(&lab).with_node("0");
    let pods = tenant.serve(json!({}));
    tenant.edit(json!({ "future": false, "image": "inert:2" }));
    assert_says(&tenant.expect("UnknownField"), &["spec.future", "upgrade the controller"]);
    assert_eq!(
        (tenant.pod_names(), &tenant.get("deployments", NAME)["metadata"]["generation"]),
        (pods, &json!(1))
    );
    tenant.edit(json!({ "future": null }));
    tenant.expect("Serving");

    tenant.add("infernexservices", "InferNexService", "stack".into(), json!({ "future": true }));
    tenant.until("infernexservices", "stack", |it| {
        text(&condition(&it["status"], "Ready")["message"]).contains("spec.future")
    });
}
