# An autoscaled cluster on EC2, for `ray up`. docs/deploying.md lists what to create and replace.
cluster_name: seqmill
max_workers: 12
idle_timeout_minutes: 5

# `ray up` copies your own token to the nodes over SSH, and makes one if you have none.
auth_mode: token

# Ray's security group admits SSH, and the cluster's own nodes. Nothing here adds to it.
provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  container_name: seqmill
  image: REGISTRY/seqmill:cpu
  run_options:
    - --env-file=/home/ubuntu/seqmill.env
    - --ulimit=nofile=65536:65536

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m7i.xlarge
      ImageId: &machine-image AMI_ID
      IamInstanceProfile: {Name: seqmill-head}
      MetadataOptions: &metadata {HttpTokens: required}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true}
  cpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      InstanceType: m7i.4xlarge
      ImageId: *machine-image
      IamInstanceProfile: {Name: seqmill-worker}
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    labels: {seqmill/gpu: "true"}  # Keeps data tasks from starting these nodes.
    docker:
      worker_image: REGISTRY/seqmill:cuda
      worker_run_options: [--gpus=all]
    node_config:
      InstanceType: g6.2xlarge
      ImageId: *machine-image
      IamInstanceProfile: {Name: seqmill-worker}
      MetadataOptions: *metadata
      BlockDeviceMappings: *disk

# These run on each host, under its instance role, before the container starts.
initialization_commands:
  - >-
    aws ecr get-login-password --region us-east-1
    | docker login --username AWS --password-stdin REGISTRY
  - >-
    umask 077 && aws ssm get-parameter --region us-east-1 --name /seqmill/env --with-decryption
    --query Parameter.Value --output text > /home/ubuntu/seqmill.env

# The image has everything. Without these empty lists, Ray's defaults would install packages.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

# The launcher's shell sets OMP_NUM_THREADS=1, which would hold every task to one thread.
head_start_ray_commands:
  - ray stop
  - >-
    env -u OMP_NUM_THREADS ray start --head --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - env -u OMP_NUM_THREADS ray start --address=$RAY_HEAD_IP:6379
