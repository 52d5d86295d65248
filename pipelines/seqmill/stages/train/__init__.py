"""The train stage: trains a network, or estimates a counted model."""
