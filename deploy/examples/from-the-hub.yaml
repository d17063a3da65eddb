# The smallest service: one GPU, and a model that the engine downloads when it starts.
apiVersion: aiinfra.example.com/v1alpha1
kind: VLLMService
metadata:
  name: qwen
spec:
  image: vllm/vllm-openai:v0.32.0
  modelPath: Qwen/Qwen2.5-1.5B-Instruct
  modelName: qwen
  engineArgs:
    useEngineDefaults: true
  resources:
    requests: {cpu: 2, memory: 8Gi}
    limits: {memory: 16Gi, nvidia.com/gpu: 1}
