"""Search methods, each written once against one decoder interface."""
