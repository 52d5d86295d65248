# Ray, MLflow, PostgreSQL and S3 on one machine. docs/deploying.md has the commands.
name: seqmill

# These are not read from AWS_*, so that a shell's Amazon keys never become this server's keys.
x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${S3_ACCESS_KEY:?set it in infra/.env, as docs/deploying.md shows}
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?set it in infra/.env, as docs/deploying.md shows}

x-s3-client: &s3-client
  <<: *s3-keys
  AWS_DEFAULT_REGION: us-east-1
  AWS_ENDPOINT_URL: http://s3:8333

# The service `head` builds this image for all that use it.
x-image: &image
  image: seqmill:cpu
  pull_policy: never
  init: true

x-check: &check
  interval: 10s
  timeout: 5s
  retries: 6
  start_period: 2m

x-node: &node
  <<: *image
  restart: unless-stopped
  # Room for the object store that each `ray start` below asks for.
  shm_size: 3gb
  ulimits:
    nofile: 65536
  environment:
    <<: *s3-client
    MLFLOW_TRACKING_URI: http://mlflow:5000
    MLFLOW_TRACKING_USERNAME: admin
    MLFLOW_TRACKING_PASSWORD: &mlflow-password ${MLFLOW_PASSWORD:?set it in infra/.env, as docs/deploying.md shows}
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it in infra/.env, as docs/deploying.md shows}
    SEQMILL_CACHE_GB: ${SEQMILL_CACHE_GB:-20}
    SEQMILL_STORE: s3://seqmill/store
  volumes:
    - cache:/home/seqmill/.cache

x-worker: &worker
  <<: *node
  # Left to itself, every worker would count all of the machine's cores as its own.
  command:
    - ray
    - start
    - --block
    - --address=head:6379
    - --num-cpus=${WORKER_CPUS:-2}
    - --object-store-memory=2000000000
  depends_on:
    head: {condition: service_healthy}
  healthcheck:
    <<: *check
    test: [CMD, wget, -qO-, "http://127.0.0.1:52365/api/local_raylet_healthz"]

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: infra/Dockerfile
      args:
        TORCH_INDEX: ${TORCH_CPU_INDEX:-}
    command:
      - ray
      - start
      - --block
      - --head
      - --port=6379
      - --num-cpus=0
      - --dashboard-host=0.0.0.0
      - --object-store-memory=500000000
    ports:
      - 127.0.0.1:8265:8265
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, wget, -qO-, "http://127.0.0.1:8265/api/gcs_healthz"]

  worker:
    <<: *worker
    deploy:
      replicas: ${WORKERS:-2}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    image: seqmill:cuda
    build:
      context: ..
      dockerfile: infra/Dockerfile
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

  mlflow:
    <<: *image
    restart: unless-stopped
    command:
      - mlflow
      - server
      - --app-name=basic-auth
      - --host=0.0.0.0
      - --port=5000
      - --workers=2
      - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      - --artifacts-destination=s3://mlflow
      # The Host header is matched with its port, and this list replaces MLflow's own.
      - --allowed-hosts=mlflow:5000,localhost:*,127.0.0.1:*
    environment:
      <<: *s3-client
      MLFLOW_AUTH_ADMIN_PASSWORD: *mlflow-password
      MLFLOW_AUTH_CONFIG_PATH: /etc/mlflow-auth.ini
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?set it in infra/.env, as docs/deploying.md shows}
      # seqmill uses none of MLflow's background jobs, whose runners are processes of their own.
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      # libpq reads this, which keeps the password out of the two database URIs.
      PGPASSWORD: &postgres-password ${POSTGRES_PASSWORD:?set it in infra/.env, as docs/deploying.md shows}
    configs:
      - {source: mlflow-auth, target: /etc/mlflow-auth.ini}
    ports:
      - 127.0.0.1:5000:5000
    depends_on:
      buckets: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, wget, -qO-, "http://127.0.0.1:5000/health"]

  postgres:
    image: postgres:18
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_DB: mlflow
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: *postgres-password
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      <<: *check
      # Over TCP, since the server that first sets up the database listens only on a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # The master, volume server and filer check no keys, so they stay on the container's loopback.
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=256
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *s3-keys
    ports:
      - 127.0.0.1:8333:8333
    volumes:
      - s3:/data
    healthcheck:
      <<: *check
      test: [CMD, wget, -qO-, "http://127.0.0.1:8333/healthz"]

  buckets:
    <<: *image
    command:
      - python
      - -c
      - |
        import boto3

        s3 = boto3.client("s3")
        present = {bucket["Name"] for bucket in s3.list_buckets()["Buckets"]}
        for name in {"seqmill", "mlflow"} - present:
            s3.create_bucket(Bucket=name)
    environment: *s3-client
    depends_on:
      s3: {condition: service_healthy}

configs:
  mlflow-auth:
    content: |
      [mlflow]
      admin_username = admin
      database_uri = postgresql+psycopg2://mlflow@postgres/mlflow
      default_permission = READ

volumes:
  cache:
  postgres:
  s3:
