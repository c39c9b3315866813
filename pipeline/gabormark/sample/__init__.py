"""A synthetic traffic camera: the demo, and the source of test and scale data."""

from gabormark.sample.folder import write_sample
from gabormark.sample.render import SampleFrame, render_frame

__all__ = ["SampleFrame", "render_frame", "write_sample"]
