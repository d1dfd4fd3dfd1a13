apiVersion: v1
kind: Namespace
metadata:
  name: steerline
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: steerline}
data:
  STEERLINE_MODELS: openai-community/gpt2
  STEERLINE_METRICS_LISTEN: 0.0.0.0:9464
