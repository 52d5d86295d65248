# One image for Ray's nodes and the MLflow server. Build it from the repository's root, as
# docs/deploying.md shows. torch's CUDA wheels bring their own libraries, so one base serves both.
FROM python:3.11-slim-bookworm

# g++ builds seqmill's kernels and torch.compile's. KubeRay needs bash and wget, and the cluster
# launcher ssh and rsync. Versions stay open because Debian withdraws the ones that it patches.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends bash g++ openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

# No virtual environment: the launcher and KubeRay may use login shells, which reset PATH.
WORKDIR /opt/seqmill

# Set this to PyTorch's index of CPU wheels for a CPU image. By default pip takes the CUDA build.
ARG TORCH_INDEX=""
COPY constraints.txt ./
# hadolint ignore=DL3013
RUN pip install --no-cache-dir -c constraints.txt ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch

ARG EXTRAS=server
COPY LICENSE README.md pyproject.toml ./
COPY seqcore seqcore
COPY pipelines/seqmill pipelines/seqmill
RUN pip install --no-cache-dir -c constraints.txt ".[${EXTRAS}]" && rm -rf build ./*.egg-info

# 1000 is also the launcher's SSH user, who owns the token that it mounts in ~/.ray.
# The folders are made here, since a mount would create them with root as their owner.
RUN useradd --create-home --uid 1000 --user-group --shell /bin/bash seqmill \
    && install -d -o seqmill -g seqmill /home/seqmill/.cache /home/seqmill/.ray

# The launcher reads HOME from the image, and takes /root without it.
ENV HOME=/home/seqmill \
    MLFLOW_DISABLE_TELEMETRY=true \
    RAY_USAGE_STATS_ENABLED=0
USER 1000:1000
WORKDIR /home/seqmill
CMD ["seqmill", "--help"]
