"""The operations that take most of a step's time, each with a fast path and a plain fallback."""

EPSILON = 1e-5  # The layer norms' epsilon. It is here so that an export can read it without torch.
