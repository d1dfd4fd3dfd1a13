apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: steerline}
spec:
  replicas: 2
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: steerline:0.1.0
          # As many threads as it requests cores. It would otherwise count the node's.
          args: [worker, --threads=2]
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
            requests: {cpu: "2", memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: models, mountPath: /home/steerline}]
      volumes: [{name: models, emptyDir: {}}]
