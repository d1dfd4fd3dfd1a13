# One copy with no backups. For data that matters, point the gateway at a managed PostgreSQL.
apiVersion: v1
kind: Service
metadata: {name: postgres, namespace: steerline}
spec:
  selector: {app: postgres}
  ports: [{name: postgres, port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres, namespace: steerline}
spec:
  replicas: 1
  serviceName: postgres
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:17
          env:
            - {name: PGDATA, value: /var/lib/postgresql/data/steerline}
            - {name: POSTGRES_USER, value: steerline}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: passwords, key: POSTGRES_PASSWORD}}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=steerline]
            periodSeconds: 2
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: postgres, namespace: steerline}
spec:
  podSelector:
    matchLabels: {app: postgres}
  ingress:
    - ports: [{port: 5432}]
      from:
        - podSelector:
            matchExpressions: [{key: app, operator: In, values: [gateway]}]
