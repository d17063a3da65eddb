//! `validate`, and `render` where it shares its checks.

use std::process::Command;

use crate::{SERVICE, slipway};

const SCALING: &str = include_str!("../../../../deploy/examples/scaling.yaml");
const OTHERS: &str = include_str!("../../../../deploy/examples/other-kinds.yaml");

/// Validates a folder of these files, and gives the exit code and all that is printed.
fn validate(path: &str, files: &[(&str, &str)]) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let file = folder.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, content).unwrap();
    }
    let output = Command::new(env!("CARGO_BIN_EXE_slipway"))
        .current_dir(&folder)
        .args(["validate", path])
        .output()
        .unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn the_examples_are_valid() {
    let (code, printed) = validate(concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/examples"), &[]);
    assert!(
        code == 0 && printed.contains("objects: no fault.") && !printed.contains("only the API server"),
        "{printed}"
    );
}

#[test]
fn each_kind_has_its_fault_named_with_the_file_and_the_line() {
    let gateway = "apiVersion: aiinfra.example.com/v1alpha1\nkind: ModelGateway\nmetadata: {name: llm}\nspec:\n  modles: []\n";
    let cases = [
        (
            SCALING.replace("maxReplicas", "maxReplica"),
            "9: unknown field \"spec.maxReplica\"; did you mean \"maxReplicas\"?",
        ),
        (SCALING.replace("minReplicas: 1", "minReplicas: 20"), "8: "),
        (SCALING.replace("Europe/Berlin 0 0 19", "Europe/Berlinn 0 0 19"), "31: "),
        (SCALING.replace("elasticscaler.io/name: qwen, ", ""), "24: MissingRequiredLabels"),
        (
            SCALING.replace("kind: ElasticScaler", "kind: ElasticScalar"),
            "3: unknown kind \"ElasticScalar\"; did you mean",
        ),
        (
            SCALING.replace("kind: ElasticScaler", "kind: Autoscaler"),
            "3: unknown kind \"Autoscaler\"; elasticscaler.io has ElasticScaler",
        ),
        (
            SCALING.replace("tidal.io/v1alpha1", "tidal.io/v1"),
            "20: the apiVersion of a Tidal is tidal.io/v1alpha1",
        ),
        (
            SCALING.replace("elasticscaler.io/v1alpha1", "elasticscaler.io/v1"),
            "2: the apiVersion of an ElasticScaler",
        ),
        (
            SCALING.replacen("kind: VLLMService", "kind: VLMService", 1),
            "7: spec.targetRef.kind is \"VLMService\"; aiinfra.example.com has VLLMService",
        ),
        (OTHERS.replace("spec: {}", "spec: {require: {minDriverVersion: new}}"), "6: "),
        (OTHERS.replace("cacheIndexer", "cacheIndex"), "15: unknown field"),
        (OTHERS.replace("resourceName: decode", "resourceName: decoder"), "31: "),
        (
            gateway.replace("modles: []", "store: {pvcName: a, size: 1Gi}"),
            "5: spec.store: with pvcName no claim",
        ),
        (
            gateway.replace("modles: []", "models: [{name: a, backends: []}]"),
            "5: spec.models[0].backends is too short",
        ),
        (format!("{SERVICE}  clusters:\n    - {{name: a, replicas: 3, maxReplicas: 1}}\n"), "14: "),
        (gateway.to_owned(), "5: unknown field \"spec.modles\""),
        (SERVICE.replace("org/model", "/nowhere"), "7: ModelPathOutsideMount"),
        (SERVICE.replace("name: chat", "name: Chat"), "4: InvalidMetadata"),
        (SERVICE.replace("name: chat\n", "name: chat\n  labels: {team: a b}\n"), "5: InvalidMetadata"),
        (SERVICE.replace("kind:", "Kind:"), "1: this is not a Kubernetes object"),
        (SERVICE.replace("modelName: chat", "modelName: a: b"), "8: this is not valid YAML"),
        (format!("{SERVICE}---\n{SERVICE}"), "17: this file has that VLLMService already"),
    ];
    let names = Vec::from_iter((0..cases.len()).map(|index| format!("apps/{}/m.yaml", index + 10)));
    let files = Vec::from_iter(names.iter().zip(&cases).map(|(name, (content, _))| (&**name, &**content)));
    let (code, printed) = validate("apps", &files);
    for (name, (_, expected)) in names.iter().zip(&cases) {
        assert!(
            printed.lines().any(|line| line.starts_with(&format!("{name}:{expected}"))),
            "no {name}:{expected} in\n{printed}"
        );
    }
    assert!(code == 1 && printed.contains(&format!("objects: {} faults.", cases.len())), "{printed}");
}

#[test]
fn what_else_a_repository_holds_is_passed_over() {
    let files = [
        ("prod/chat.YML", SERVICE),
        ("staging/chat.yaml", SERVICE),
        ("staging/kustomization.yaml", "resources: [chat.yaml]\n"),
        (
            "staging/web.yaml",
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {nonsense: 1}\n",
        ),
        (
            "chart/templates/web.yaml",
            "{{- if .Values.web }}\nkind: Policy\nspec:\n  kind: VLLMService\n{{- end }}\n",
        ),
        ("package.json", r#"{"files": [1, 2]}"#),
        (".github/broken.yaml", "kind: VLLMService\n"),
        ("README.md", "kind: VLLMService"),
    ];
    assert_eq!(validate(".", &files), (0, "Checked 2 objects: no fault.\n".to_owned()));
    assert_eq!(validate("staging/kustomization.yaml", &files).0, 1);
    for path in ["staging/web.yaml", "absent", "chart"] {
        assert_eq!(validate(path, &files).0, 2, "{path}");
    }
}

#[test]
fn a_config_that_may_be_in_the_cluster_is_only_noted() {
    let stack = "apiVersion: infernex.infernex.io/v1alpha1\nkind: InferNexService\nmetadata: {name: a}\nspec: {baseRefs: [{name: shared}]}\n";
    let (code, printed) = validate("m.yaml", &[("m.yaml", stack)]);
    assert!(code == 0 && printed.contains("note: m.yaml:3: only its schema is checked"), "{printed}");
}

#[test]
fn a_kserve_service_is_checked_only_if_it_is_labelled_for_a_stack() {
    let source = "apiVersion: serving.kserve.io/v1alpha2\nkind: LLMInferenceService\nmetadata:\n  name: qwen\n  \
        labels: {infernex.io/runtime: \"true\"}\nspec: {model: {uri: \"hf://org/model\"}}\n";
    let check = |text: &str| validate("m.yaml", &[("m.yaml", text)]);
    assert_eq!(check(source), (0, "Checked 1 object: no fault.\n".to_owned()));
    let (code, printed) = check(&source.replace("qwen", "qwen2.5"));
    assert!(code == 1 && printed.starts_with("m.yaml:4: InvalidName"), "{printed}");
    assert_eq!(check(&source.replace("true", "false")).0, 2);
}

#[test]
fn control_characters_in_a_file_or_its_name_are_shown() {
    let (_, printed) = validate(".", &[("\u{1b}[2J.yaml", &SERVICE.replace("org/model", "\"/\\e[2J\""))]);
    assert!(printed.starts_with("./\\u{1b}[2J.yaml:7: ") && !printed.contains('\u{1b}'), "{printed:?}");
}

#[test]
fn render_takes_a_folder_and_refuses_a_typo_in_a_scaler() {
    let render = |scaling: &str| {
        slipway("render -f .", &[("a.yaml", SERVICE.as_bytes()), ("b.yaml", scaling.as_bytes())])
    };
    assert!(render(SCALING).unwrap().contains("kind: Deployment"));
    let error = render(&SCALING.replace("maxReplicas", "maxReplica")).unwrap_err();
    assert!(error.contains("b.yaml:9: unknown field"), "{error}");
}

#[test]
fn a_target_of_our_kind_in_another_group_gets_a_note() {
    let (code, printed) =
        validate(".", &[("s.yaml", &SCALING.replace("aiinfra.example.com", "aiinfra.acme.com"))]);
    assert!(code == 0 && printed.contains("Slipway's VLLMService is in aiinfra.example.com"), "{printed}");
}
