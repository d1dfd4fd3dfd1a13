# A worker and its Triton, which meet on the pod's loopback.
apiVersion: apps/v1
kind: Deployment
metadata: {name: gpu-worker, namespace: steerline}
spec:
  replicas: 1
  # A rollout must not wait for a spare GPU.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app: gpu-worker}
  template:
    metadata:
      labels: {app: gpu-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      # A sidecar, so that it stops after the worker has drained.
      initContainers:
        - name: triton
          restartPolicy: Always
          image: steerline-triton:0.1.0
          args: [triton, --repository=/opt/steerline/repository]
          envFrom: [{configMapRef: {name: settings}}]
          startupProbe:
            exec:
              command: [steerline, check-triton]
            timeoutSeconds: 15
            failureThreshold: 180
          # It restarts Triton itself, so this allows it the time to load its models again.
          livenessProbe:
            exec:
              command: [steerline, check-triton]
            timeoutSeconds: 15
            periodSeconds: 30
            failureThreshold: 20
          resources:
            requests: {cpu: "4", memory: 16Gi}
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /home/steerline}
            - {name: shared-memory, mountPath: /dev/shm}
      containers:
        - name: worker
          image: steerline:0.1.0
          args: [worker, --only=generation, "--triton=127.0.0.1:8001"]
          envFrom: [{configMapRef: {name: settings}}]
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: passwords, key: REDIS_PASSWORD}}
            - name: STEERLINE_BROKER
              value: redis://:$(REDIS_PASSWORD)@redis:6379
          ports: [{name: metrics, containerPort: 9464}]
          readinessProbe: {httpGet: {path: /health, port: metrics}, periodSeconds: 5}
          # Not /health: a worker waits out a lost engine or Redis by itself.
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - {name: models, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
