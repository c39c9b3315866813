# Names for the sample that `make demo` renders. Add your own data beside them: see docs/catalog.md.
version: 2

archives:
  traffic:
    description: Rendered frames from two traffic cameras.
    path: demo/frames
    pattern: "{camera}/%Y-%m-%d/%H%M%S"
  video:
    description: Rendered video from the same cameras. demo/passes.csv lists its vehicles.
    path: demo/video
    pattern: "{camera}/%Y-%m-%d/%H%M%S"

labels:
  train: {path: demo/train.csv, description: Plate corners to learn from.}
  test: {path: demo/test.csv, description: Plate corners to evaluate on.}

models:
  plates: {path: demo/plates.model, description: Finds the four corners of a plate.}

cubes:
  responses: {path: demo/cubes.zarr, description: The bank's responses to each frame.}

results:
  sightings: {path: demo/results, description: The plates found in the traffic archive.}
  passes: {path: demo/passes, description: The vehicles found in the video.}

jobs:
  demo:
    description: Train, evaluate, score and report.
    flow: train-and-score
    parameters:
      labels: "@train"
      test_labels: "@test"
      archive: "@traffic"
      model: "@plates"
      out: "@sightings"
      on_change: rescore
      report: demo/report.html
