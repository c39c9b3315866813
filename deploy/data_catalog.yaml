# The stack's catalog. Edit the paths, the pattern and the schedules to suit your cameras.
version: 2

archives:
  cameras:
    description: What the cameras upload.
    path: s3://gabormark/cameras
    pattern: "{camera}/%Y-%m-%d/%H%M%S"
    lookback: 2d

labels:
  train:
    description: Labels to learn from.
    path: s3://gabormark/labels/train.csv
  test:
    description: Labels kept out of training. They decide whether a new model replaces the one in use.
    path: s3://gabormark/labels/test.csv

models:
  plates:
    description: The model in use.
    path: s3://gabormark/plates.model

results:
  plates:
    description: Everything found so far.
    path: s3://gabormark/results

jobs:
  score-cameras:
    description: Score what is new.
    flow: score
    cron: "*/10 * * * *"
    parameters:
      model: "@plates"
      archive: "@cameras"
      out: "@plates"
      scheduler: ${DASK_SCHEDULER}
  retrain-plates:
    description: Train again, and use the new model if it is at least as good.
    flow: retrain
    cron: "0 3 * * 0"
    parameters:
      labels: "@train"
      model: "@plates"
      test_labels: "@test"
      scheduler: ${DASK_SCHEDULER}
