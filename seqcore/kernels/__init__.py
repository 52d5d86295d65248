"""The operations that a step's time goes into, each as a plain formula and as a fast path."""
