use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::*;

/// Start-up lines echo every flag, and tracebacks quote source: both are full of false matches.
const NOISE: &str = "\
(APIServer pid=1) INFO 01-01 00:00:00 [utils.py:1] non-default args: {'trust_remote_code': True} trust_remote_code=True libcuda.so.1
WARNING 01-01 00:00:00 [_custom_ops.py:1] Failed to import from vllm._C with ImportError('libcuda.so.1: cannot open')
(EngineCore_DP0 pid=7) ERROR 01-01 00:00:00 [core.py:1]   File \"/vllm/config.py\", line 1, in verify
(EngineCore_DP0 pid=7) ERROR 01-01 00:00:00 [core.py:1]     raise ValueError(f\"User-specified max_model_len ({n}) is greater\")
";
const WRAPPER: &str =
    "(APIServer pid=1) RuntimeError: Engine core initialization failed. See root cause above.\n";

fn ended(code: i32) -> Exit {
    Exit { container: "vllm".into(), is_engine: true, code, count: 1, ..Exit::default() }
}

fn diagnose(error: &str, fix_context: FixContext) -> Failure {
    let prefixed: String = error
        .lines()
        .map(|line| format!("\u{1b}[1;36m(Worker pid=9)\u{1b}[0;0m ERROR 01-01 00:00:00 [w.py:1] {line}\n"))
        .collect();
    exit("p", &ended(1), &ErrorLog::of(&format!("{NOISE}{prefixed}{WRAPPER}")), &[], fix_context)
}

#[test]
fn each_of_vllms_errors_has_its_reason_and_its_fix() {
    use Reason::*;
    let wraps = "\nValueError: Invalid repository ID or local directory specified: 'm'.";
    for (error, reason, fix) in [
        (wraps, ModelNotFound, "spec.modelPath"),
        (
            "HFValidationError: Repo id must be in the form 'repo_name' or 'namespace/repo_name': '/m'",
            ModelNotFound,
            "subPath",
        ),
        ("RuntimeError: Cannot find any model weights with `/m`", ModelNotFound, "weights"),
        (
            &format!("huggingface_hub.errors.GatedRepoError: 401 Client Error.{wraps}"),
            ModelAccessDenied,
            "set spec.hfTokenSecretRef",
        ),
        (
            &format!("OSError: We couldn't connect to 'https://huggingface.co' to load{wraps}"),
            ModelHubUnreachable,
            "HF_ENDPOINT",
        ),
        (
            "  Value error, Model architectures ['X'] are not supported for now. [type=value_error]",
            ModelUnsupported,
            "newer",
        ),
        ("ValueError: Model architecture X was supported in vLLM until v0.10.2", ModelUnsupported, "older"),
        (
            "ValueError: Please pass the argument `trust_remote_code=True` to allow custom code",
            RemoteCodeRequired,
            "runs their code",
        ),
        (
            "  Value error, User-specified max_model_len (99999) is greater than the derived max_model_len (max_position_embeddings=8192.0 or model_max_length=None",
            ContextTooLong,
            "to 8192 or less",
        ),
        (
            "ValueError: The model's max seq len (32768) is larger than the maximum number of tokens that can be stored in KV cache (15344).",
            KVCacheTooSmall,
            "to 15344 or less",
        ),
        (
            "ValueError: No available memory for the cache blocks.",
            KVCacheTooSmall,
            "raise spec.engineArgs.gpuMemoryUtilization",
        ),
        (
            "ValueError: Free memory on device (3/15 GiB) on startup is less than desired GPU memory utilization (0.9",
            GPUMemoryInUse,
            "lower",
        ),
        (
            "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
            GPUOutOfMemory,
            "quantized",
        ),
        (
            "ValueError: Bfloat16 is only supported on GPUs with compute capability of at least 8.0.",
            DtypeUnsupported,
            "auto",
        ),
        (
            "ValueError: Total number of attention heads (12) must be divisible by tensor parallel size (8).",
            TensorParallelMismatch,
            "1, 2, 3, 4, 6, 12",
        ),
        (
            "ValueError: World size (4) is larger than the number of available GPUs (2)",
            TensorParallelMismatch,
            "as many GPUs",
        ),
        ("RuntimeError: Found no NVIDIA driver on your system.", NoGPUInContainer, "ask for a GPU"),
        (
            "RuntimeError: The NVIDIA driver on your system is too old (found version 11040).",
            DriverTooOld,
            "older CUDA",
        ),
        ("RuntimeError: Insufficient space in /dev/shm: 160 MiB required", SharedMemoryTooSmall, "/dev/shm"),
        (
            "Error while creating shared memory segment /dev/shm/nccl-x (size 9637888)",
            SharedMemoryTooSmall,
            "memory",
        ),
        ("vllm serve: error: argument --dtype: invalid choice: 'x'", InvalidArgument, "spec.extraArgs"),
        ("KeyError: 'rope_type'", EngineCrashed, "kubectl logs p"),
    ] {
        let failure = diagnose(error, FixContext::default());
        assert_eq!(failure.reason, reason, "{error}");
        assert!(failure.fix.to_string().contains(fix), "{reason:?}: {}", failure.fix);
        assert!(
            error.contains(failure.evidence.rsplit("exited").next().unwrap().split_once(": ").unwrap().1),
            "{}",
            failure.evidence
        );
    }
}

#[test]
fn an_unknown_flag_is_named_without_its_value() {
    let failure = diagnose(
        "vllm: error: unrecognized arguments: --enable-metrics --licence=abc def",
        FixContext::default(),
    );
    assert_eq!(
        (failure.reason, failure.evidence.ends_with(": --enable-metrics --licence")),
        (Reason::UnknownArgument, true)
    );
}

#[test]
fn no_device_speaks_of_the_request_and_the_runtime_class() {
    let failure = diagnose(
        "RuntimeError: Failed to infer device type",
        FixContext { asks_for_accelerator: true, ..Default::default() },
    );
    assert_eq!(failure.reason, Reason::NoGPUInContainer);
    assert!(
        failure.fix.to_string().contains("spec.resources")
            && failure.fix.to_string().contains("runtimeClassName")
            && !failure.fix.to_string().contains("Utilization")
    );
}

#[test]
fn a_refused_token_needs_access_not_setting() {
    let error = "GatedRepoError: 403 Client Error. You are not in the authorized list.";
    let failure = diagnose(error, FixContext { has_hub_token: true, ..Default::default() });
    assert_eq!(
        (failure.reason, failure.fix.to_string().contains("needs access")),
        (Reason::ModelAccessDenied, true)
    );
}

#[test]
fn the_kubelets_own_word_is_read_when_there_is_no_log() {
    let reason = |ending: Exit| exit("p", &ending, &ErrorLog::default(), &[], FixContext::default()).reason;
    assert_eq!(reason(Exit { reason: "OOMKilled".into(), ..ended(137) }), Reason::HostOutOfMemory);
    let message = "OCI runtime create failed: nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.8".into();
    assert_eq!(reason(Exit { message, ..ended(128) }), Reason::DriverTooOld);
    let after = |seconds| Exit {
        finished: Timestamp::from_second(seconds).unwrap(),
        startup_probe: Some((1800, 2)),
        ..ended(137)
    };
    assert_eq!(
        [60, 1830, 90_000].map(|seconds| reason(after(seconds))),
        [Reason::EngineCrashed, Reason::StartupTimedOut, Reason::EngineCrashed]
    );
}

#[test]
fn a_failing_init_container_is_blamed_and_not_the_engine() {
    let pod: Pod = serde_json::from_value(json!({
        "spec": { "nodeName": "n", "containers": [{ "name": "vllm" }] },
        "status": {
            "initContainerStatuses": [{
                "name": "model-image", "restartCount": 1, "state": { "waiting": { "reason": "CrashLoopBackOff" } },
                "lastState": { "terminated": { "exitCode": 1, "message": "cp: can't stat '/models/.'" } },
            }],
            "containerStatuses": [{ "name": "vllm", "state": { "waiting": { "reason": "PodInitializing" } } }],
        },
    }))
    .unwrap();
    let ending = PodFacts::of(pod, "vllm").last_exit.unwrap();
    let failure = exit("p", &ending, &ErrorLog::default(), &[], FixContext::default());
    assert_eq!(
        (failure.reason, failure.is_permanent, failure.evidence.contains("can't stat")),
        (Reason::InitContainerFailed, true, true)
    );
}

#[test]
fn a_quotas_refusal_gives_what_is_missing() {
    let message = "pods \"m-x\" is forbidden: exceeded quota: q, requested: requests.cpu=500m,requests.nvidia.com/gpu=2, \
        used: requests.cpu=1,requests.nvidia.com/gpu=1, limited: requests.cpu=1,requests.nvidia.com/gpu=1";
    let missing: Vec<_> =
        quota_shortfalls(message).iter().map(|short| (short.resource, short.used, short.missing)).collect();
    assert_eq!(missing, [("requests.cpu", 1000, 500), ("requests.nvidia.com/gpu", 1000, 2000)]);
    assert_eq!(quota_shortfalls("violates PodSecurity"), []);
}
