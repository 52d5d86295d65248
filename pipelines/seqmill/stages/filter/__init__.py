"""The filter stage: decides which rows are trained on, dropped or held out."""
