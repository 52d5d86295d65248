# The environment of every Ray pod, except for the secrets. Edit it before you apply it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: seqmill-settings
data:
  SEQMILL_STORE: s3://my-bucket/seqmill
  # Keep it below the sizeLimit of the volume `cache`, past which Kubernetes evicts the pod.
  SEQMILL_CACHE_GB: "20"
  MLFLOW_TRACKING_URI: https://mlflow.example.com
  AWS_DEFAULT_REGION: us-east-1
  # For a server other than Amazon's:
  # AWS_ENDPOINT_URL: https://s3.example.com
