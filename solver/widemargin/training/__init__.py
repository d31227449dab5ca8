"""The train job: preprocess, tune, fit, evaluate, report and publish."""
