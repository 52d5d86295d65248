# A standing cluster for `seqmill submit`, on KubeRay 1.6 or later.
# It needs settings.yaml and the two Secrets that docs/deploying.md creates.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: seqmill
spec:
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
            volumeMounts: &mounts
              - {name: cache, mountPath: /home/seqmill/.cache}
        volumes: &volumes
          - name: cache
            emptyDir: {sizeLimit: 30Gi}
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
              volumeMounts: *mounts
          volumes: *volumes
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
              volumeMounts: *mounts
          volumes: *volumes
