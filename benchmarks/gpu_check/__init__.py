"""`make gpu-check`. Nothing here may need more than torch, NumPy and safetensors."""
