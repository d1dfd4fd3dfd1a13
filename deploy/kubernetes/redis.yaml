# It holds nothing that must outlast it.
apiVersion: v1
kind: Service
metadata: {name: redis, namespace: steerline}
spec:
  selector: {app: redis}
  ports: [{name: redis, port: 6379}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: redis, namespace: steerline}
spec:
  replicas: 1
  # Two at once would split the cluster.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.2
          args: [redis-server, --save, "", --requirepass, $(REDIS_PASSWORD)]
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: passwords, key: REDIS_PASSWORD}}
          readinessProbe: {tcpSocket: {port: 6379}, periodSeconds: 2}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: redis, namespace: steerline}
spec:
  podSelector:
    matchLabels: {app: redis}
  ingress:
    - ports: [{port: 6379}]
      from:
        - podSelector:
            matchExpressions: [{key: app, operator: In, values: [gateway, worker, gpu-worker]}]
