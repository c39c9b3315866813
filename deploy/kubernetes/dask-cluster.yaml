# Needs the Dask Kubernetes operator, and the secret gabormark-s3 holding the AWS_* variables.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: gabormark
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: &pod-security
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: gabormark:0.2.0
          args: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --no-dashboard]
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext: &container-security
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: gabormark
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext: *pod-security
      containers:
        - name: worker
          image: gabormark:0.2.0
          # The operator sets DASK_WORKER_NAME and DASK_SCHEDULER_ADDRESS.
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nworkers, "1", --nthreads, "1", --no-dashboard]
          envFrom:
            - secretRef: {name: gabormark-s3}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 3Gi}
          securityContext: *container-security
---
# Dask runs any code that it is sent, so only gabormark's own pods and the operator may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gabormark-dask
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: gabormark}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: gabormark}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: gabormark-prefect-worker}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
