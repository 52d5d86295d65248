# One job on a cluster of its own, on KubeRay 1.6 or later.
# It needs settings.yaml and the two Secrets that docs/deploying.md creates.
apiVersion: v1
kind: ConfigMap
metadata:
  name: seqmill-job
data:
  job.toml: |
    name = "my-en-de"
    languages = ["en", "de"]

    [data]
    train = [{ path = "s3://my-bucket/corpora/en-de.tsv.gz" }]

    [train]
    steps = 2000
    device = "cuda"
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: seqmill-job
spec:
  entrypoint: seqmill run /jobs/job.toml
  # A retry gets a new cluster, and goes on from what the store holds.
  backoffLimit: 1
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
      secretName: seqmill-ray-token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      # Long enough for a worker, and its cache, to last from one stage to the next.
      idleTimeoutSeconds: 300
      securityContext: &container-security
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
    headGroupSpec:
      serviceType: ClusterIP
      # No task runs on the head, but a job's driver does.
      rayStartParams:
        num-cpus: "0"
      template:
        spec:
          securityContext: &pod-security
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            fsGroup: 1000
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: ray-head
              image: &cpu-image registry.example.com/seqmill:cpu
              securityContext: *container-security
              envFrom: &environment
                - configMapRef: {name: seqmill-settings}
                - secretRef: {name: seqmill-credentials}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - &cache-mount {name: cache, mountPath: /home/seqmill/.cache}
                - {name: job, mountPath: /jobs, readOnly: true}
          volumes:
            - &cache
              name: cache
              emptyDir: {sizeLimit: 30Gi}
            - name: job
              configMap: {name: seqmill-job}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            automountServiceAccountToken: false
            securityContext: *pod-security
            containers:
              - name: ray-worker
                image: *cpu-image
                securityContext: *container-security
                envFrom: *environment
                resources:
                  requests: {cpu: "8", memory: 16Gi}
                  limits: {cpu: "8", memory: 16Gi}
                volumeMounts: [*cache-mount]
            volumes: [*cache]
      - groupName: gpu
        labels: {seqmill/gpu: "true"}  # Keeps data tasks from starting these pods.
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            automountServiceAccountToken: false
            securityContext: *pod-security
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: registry.example.com/seqmill:cuda
                securityContext: *container-security
                envFrom: *environment
                resources:
                  requests: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
                volumeMounts: [*cache-mount]
            volumes: [*cache]
