# Prefill and decode on separate GPUs. The proxy is at http://qwen-proxy-server:8000.
apiVersion: infernex.infernex.io/v1alpha1
kind: InferNexService
metadata:
  name: qwen
spec:
  engine:
    template:
      spec:
        containers:
        - name: main
          image: vllm/vllm-openai:v0.32.0
          command: &command
          - vllm
          - serve
          - Qwen/Qwen2.5-1.5B-Instruct
          - --served-model-name=qwen
          - '--kv-transfer-config={"kv_connector":"NixlConnector","kv_role":"kv_both"}'
          env: &env
          - name: VLLM_NIXL_SIDE_CHANNEL_HOST
            valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports: [{name: decode-port, containerPort: 8000}]
          resources: {limits: {nvidia.com/gpu: 1}}
    prefill:
      template:
        spec:
          containers:
          - name: main
            image: vllm/vllm-openai:v0.32.0
            command: *command
            env: *env
            ports: [{name: prefill-port, containerPort: 8000}]
            resources: {limits: {nvidia.com/gpu: 1}}
  components:
    cacheIndexer: {enabled: false}
    mooncake: {enabled: false}
