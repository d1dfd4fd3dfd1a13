apiVersion: v1
kind: Service
metadata: {name: gateway, namespace: steerline}
spec:
  selector: {app: gateway}
  ports: [{name: grpc, port: 50051}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, namespace: steerline}
spec:
  replicas: 2
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: steerline:0.1.0
          args:
            - serve
            - --listen=0.0.0.0:50051
            - --tls-certificate=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --drain-seconds=30
          envFrom: [{configMapRef: {name: settings}}]
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: passwords, key: REDIS_PASSWORD}}
            - name: STEERLINE_BROKER
              value: redis://:$(REDIS_PASSWORD)@redis:6379
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: passwords, key: POSTGRES_PASSWORD}}
            - name: STEERLINE_DATABASE
              value: postgresql://steerline:$(POSTGRES_PASSWORD)@postgres/steerline
          ports: [{name: grpc, containerPort: 50051}, {name: metrics, containerPort: 9464}]
          # Not /health: with no worker, a gateway still takes ratings and events, and says why not text.
          readinessProbe: {tcpSocket: {port: grpc}, periodSeconds: 2}
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          # Until the Service has stopped sending it new connections.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          resources:
            requests: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: tls}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: gateway, namespace: steerline}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: gateway}
