# Two replicas of two GPUs each, from a shared volume, behind a Gateway, with a key and alerts.
# It needs the claim `models`, the Secret `chat-key` and the Gateway `gateways/edge`.
apiVersion: aiinfra.example.com/v1alpha1
kind: VLLMService
metadata:
  name: chat
spec:
  image: vllm/vllm-openai:v0.32.0
  modelPath: /models/Llama-3.1-8B-Instruct
  modelName: chat
  replicas: 2
  storage: {pvcName: models, mountPath: /models}
  engineArgs:
    useEngineDefaults: true
    maxModelLen: 32768
  resources:
    requests: {cpu: 8, memory: 32Gi}
    limits: {memory: 64Gi, nvidia.com/gpu: 2}
  apiKeySecretRef: {name: chat-key, key: key}
  gatewayRef: {name: edge, namespace: gateways, sectionName: https, host: chat.example.com}
  monitoring:
    enabled: true
    alerts: true
    labels: {release: kube-prometheus-stack}
