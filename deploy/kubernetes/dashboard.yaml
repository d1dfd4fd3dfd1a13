# A browser's session lives in one process, so more replicas need sticky routing.
apiVersion: v1
kind: Service
metadata: {name: dashboard, namespace: steerline}
spec:
  selector: {app: dashboard}
  ports: [{name: https, port: 8501}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dashboard, namespace: steerline}
spec:
  replicas: 1
  selector:
    matchLabels: {app: dashboard}
  template:
    metadata:
      labels: {app: dashboard}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: dashboard
          image: steerline:0.1.0
          args:
            - dashboard
            - --listen=0.0.0.0:8501
            - --address=grpcs://gateway:50051
            - --tls-certificate=/tls/tls.crt
            - --tls-key=/tls/tls.key
          env: [{name: STEERLINE_CA_FILE, value: /tls/tls.crt}]
          readinessProbe: {tcpSocket: {port: 8501}}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: tls}}]
