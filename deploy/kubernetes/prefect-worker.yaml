# Needs the config map gabormark-catalog, and the secrets gabormark-s3 (AWS_*) and
# gabormark-prefect (PREFECT_API_URL, with PREFECT_API_AUTH_STRING or PREFECT_API_KEY).
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gabormark-prefect-worker
spec:
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: gabormark-prefect-worker
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - &container
          name: publish
          image: gabormark:0.2.0
          args: [gabormark-flows, deploy, --pool, gabormark]
          env:
            - {name: GABORMARK_CATALOG, value: /etc/gabormark/data_catalog.yaml}
            - {name: DASK_SCHEDULER, value: "tcp://gabormark-scheduler:8786"}
          envFrom:
            - secretRef: {name: gabormark-s3}
            - secretRef: {name: gabormark-prefect}
          volumeMounts:
            - {name: catalog, mountPath: /etc/gabormark, readOnly: true}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      containers:
        - <<: *container
          name: worker
          args: [prefect, worker, start, --pool, gabormark, --type, process, --install-policy, never]
      volumes:
        - name: catalog
          configMap: {name: gabormark-catalog}
