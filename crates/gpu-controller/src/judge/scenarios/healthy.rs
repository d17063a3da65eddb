use super::*;

const CDI_SPEC: &str =
    "kind: nvidia.com/gpu\ndevices:\n- containerEdits:\n    mounts:\n    - hostPath: /usr/bin/nvidia-smi\n";

fn succeeded() -> Value {
    json!({ "phase": "Succeeded" })
}

scenarios! {
    h1_still_starting: Scene::new(1).no_module().plugin(Some(in_init())).operand(OPERATOR_DRIVER, in_init()).with(|it| it.node["metadata"]["creationTimestamp"] = json!(ago(2)))
        .is("Starting", &["ModuleNotLoaded", "reboot"]).xid(79).is("hardware GPUFellOffBus", &[]);
    h2_a_finished_validator: Scene::new(1).driver("595.84", "13.2").runtime("containerd://2.1.4-k3s1")
        .file(K3S, &host::containerd("nvidia", Some(RUNTIME)).replace("= 2", "= 3").replace("grpc.v1.cri", "cri.v1.runtime"))
        .operand(VALIDATOR, ready()).operand("nvidia-cuda-validator", succeeded()).is("Ready", &["nvidia-cuda-validator-x passed"]);
    h3_mixed_mig: Scene::new(1).card_has("<mig_mode><current_mig>Enabled</current_mig></mig_mode><mig_devices><mig_device/></mig_devices>")
        .offering(json!({ "nvidia.com/gpu": "0", "nvidia.com/mig-1g.10gb": "7" })).with(|it| it.node["status"]["capacity"]["nvidia.com/gpu"] = "1".into()).is("Ready", &["1 physical GPU"]);
    h4_cdi_alone: Scene::new(1).runtime("containerd://2.1.4").file(CONTAINERD, "version = 3").file("var/run/cdi/nvidia.yaml", CDI_SPEC)
        .file("etc/cdi/nvidia.yaml", &CDI_SPEC.replace("nvidia-smi", "gone")).is("Ready", &["CDI on"]);
    h5_a_handler_in_a_drop_in: Scene::new(1).file(CONTAINERD, "version = 2\nimports = [\"conf.d/*.toml\"]")
        .file("etc/containerd/conf.d/99-nvidia.toml", &host::containerd("nvidia", Some(RUNTIME))).is("Ready", &[]);
    h6_every_gpu_is_busy: Scene::new(8).testing(json!({ "conditions": [{ "type": "PodScheduled", "status": "False", "message": "1 Insufficient nvidia.com/gpu" }] }))
        .with(|it| {
            let term = json!({ "matchFields": [{ "key": "metadata.name", "operator": "In", "values": ["node"] }] });
            it.pods[1]["spec"] = json!({ "containers": [], "affinity": { "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": [term] } } } });
        }).is("Ready", &["GPUsBusy"]);
    h7_a_tenants_errors: Scene::new(1).xid(13).xid(31).xid(43)
        .card_has("<ecc_errors><volatile><sram_correctable>9</sram_correctable></volatile><aggregate><dram_uncorrectable>2</dram_uncorrectable></aggregate></ecc_errors>")
        .is("Ready", &["XIDsSeen", "XID 31"]);
    h8_time_slicing: Scene::new(2).offering(json!({ "nvidia.com/gpu.shared": "8", "nvidia.com/gpu": "0" })).is("Ready", &["2 physical GPUs"])
        .with(|it| (it.has_agent, it.before, it.node["metadata"]["labels"]) = (false, Default::default(), json!({ "nvidia.com/gpu.replicas": "4" }))).is("Ready", &["2 physical GPUs"]);
    h9_hami_or_volcano: Scene::new(1).offering(json!({ "nvidia.com/gpu": "10" })).is("Ready", &["1 physical GPU"])
        .plugin(None).offering(json!({ "volcano.sh/vgpu-number": "10" })).is("Ready", &[]);
    h10_dra: Scene::new(4).plugin(None).with(|it| it.dra_devices = Some(4)).is("Ready", &["publishes 4 devices"]);
    h11_the_operators_driver: Scene::new(1).without(&[LIBRARIES, "usr/bin/nvidia-smi"]).file("run/nvidia/driver/usr/bin/nvidia-smi", "")
        .file(&format!("run/nvidia/driver/usr/lib64/libnvidia-ml.so.{DRIVER}"), "").with(|it| it.host.device(1, "0x10de", "0x040300", "snd_hda_intel").unwrap())
        .with(|it| it.host.device(2, "0x1a03", "0x030000", "ast").unwrap()).is("Ready", &["1 NVIDIA GPU", "under /run/nvidia/driver"]);
    h12_only_this_nodes_operands_count: Scene::new(1).operand(OPERATOR_DRIVER, ready()).operand(VALIDATOR, ready()).is("Ready", &["its 2 pods"]);
    h13_the_api_alone: Scene::new(4).with(|it| (it.has_agent, it.pods) = (false, Vec::new())).is("Ready", &["NoAgent"])
        .with(|it| it.policy = json!({ "require": { "agent": true } })).is("NoAgent", &[]);
    h14_a_silent_agent: Scene::new(1).is("Ready", &[]).with(|it| it.silent_for = 5).is("AgentSilent", &[]);
    h15_ascend: assert!(Scene::new(8).with(|it| (0..8).for_each(|index| it.host.device(index, "0x19e5", "0x120000", "devdrv_device_driver").unwrap()))
        .file("proc/modules", "drv_pcie_host 1 0").file("usr/local/Ascend/driver/version.info", "Version=24.1.0").file("usr/local/Ascend/Ascend-Docker-Runtime/ascend-docker-runtime", "")
        .file(CONTAINERD, &host::containerd("nvidia", Some("/usr/local/Ascend/Ascend-Docker-Runtime/ascend-docker-runtime")))
        .plugin(None).offering(json!({ "huawei.com/Ascend910": "8" })).with(|it| (it.has_operator, it.policy) = (true, json!({ "cudaTest": {} })))
        .is("Ready", &["8 Ascend GPUs"]).before.checks.iter().skip(5).step_by(3).all(|it| it.result.to_string() == "not-applicable"));

    memory_that_mends_itself_only_warns: Scene::new(1)
        .card_has("<ecc_errors><volatile><dram_uncorrectable>1</dram_uncorrectable></volatile></ecc_errors><remapped_rows><remapped_row_pending>Yes</remapped_row_pending></remapped_rows>")
        .is("Ready", &["RowRemapPending"]);
    a_change_of_mig_is_no_failure: Scene::new(1).is("Ready", &[]).plugin(None).with(|it| it.node["metadata"]["labels"] = json!({ "nvidia.com/mig.config.state": "pending" })).is("Starting", &["MIG"]);
    a_plugin_that_is_being_replaced_has_time: Scene::new(1).with(|it| it.pods = vec![pod(PLUGIN, waiting("ContainerCreating"))]).is("device-plugin PluginNotReady", &[])
        .with(|it| it.pods[0]["metadata"]["creationTimestamp"] = json!(ago(1))).is("Ready", &[]);
    a_rollout_of_the_operators_pods_is_no_failure: Scene::new(1).is("Ready", &[]).plugin(Some(in_init())).operand(VALIDATOR, in_init())
        .with(|it| it.pods.iter_mut().for_each(|pod| pod["metadata"]["creationTimestamp"] = json!(ago(1)))).is("Starting", &["being replaced"]);
    a_node_that_is_out_of_touch_has_no_broken_plugin: Scene::new(1).with(|it| {
        it.pods[0]["status"] = json!({ "phase": "Running", "containerStatuses": [{ "name": "main", "ready": true }], "conditions": [{ "type": "Ready", "status": "False" }] });
    }).is("Ready", &[]);
    a_test_that_the_kubelet_refused_is_tried_again: assert!(judge(&Scene::new(1).testing(json!({ "phase": "Failed", "reason": "UnexpectedAdmissionError" }))
        .is("CUDATestRunning", &[]).facts(), now()).test.is_none());
    a_passed_test_stands_until_the_driver_changes: Scene::new(1).testing(succeeded()).is("Ready", &[]).with(|it| drop(it.pods.pop())).is("Ready", &["a pod ran"])
        .driver("580.1", "13.0").is("CUDATestRunning", &[]);
}
