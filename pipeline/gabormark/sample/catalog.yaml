# Refer to an entry as @name, for example: gabormark score @plates @traffic --out @sightings
version: 2

archives:
  traffic:
    path: frames
    description: Rendered frames from two traffic cameras.
    pattern: "{camera}/%Y-%m-%d/%H%M%S"
    timezone: UTC
  video:
    path: video
    description: Rendered video from the same cameras. passes.csv lists its vehicles.
    pattern: "{camera}/%Y-%m-%d/%H%M%S"
    timezone: UTC

labels:
  train:
    path: train.csv
    description: The corners of rendered plates, for training.
  test:
    path: test.csv
    description: The corners of other rendered plates, for evaluation.

models:
  plates:
    path: plates.model
    description: Finds the four corners of a plate.

cubes:
  responses:
    path: cubes.zarr
    description: The bank's responses to each frame.

results:
  sightings:
    path: results
    description: The plates found in the traffic archive.
  passes:
    path: passes
    description: The vehicles found in the video.

jobs:
  score-traffic:
    flow: score
    cron: "*/10 * * * *"
    parameters: {model: "@plates", archive: "@traffic", out: "@sightings"}
