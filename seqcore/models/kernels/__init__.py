"""The operations that a step's time goes into, each as a plain formula and as a fast path."""

EPSILON = 1e-5  # Of layer norms. An export needs it too, without torch.
