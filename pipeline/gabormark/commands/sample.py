"""Write the synthetic sample."""

from dataclasses import dataclass

from gabormark.commands.options import SampleOptions
from gabormark.commands.record import command
from gabormark.sample import write_sample
from gabormark.sample.render import FRAME_SIZE


@dataclass(frozen=True)
class SampleSummary:
    location: str
    options: SampleOptions

    def lines(self) -> list[str]:
        frames, train, test = self.options.frames, self.options.train, self.options.test
        return [
            f"Wrote {frames} frames, video of {self.options.passes} passes, "
            f"and {train} + {test} labelled images, to {self.location}",
            "Next, in that folder: gabormark train @train --out @plates",
        ]


@command(SampleOptions)
def sample(options: SampleOptions) -> SampleSummary:
    counts = {name: getattr(options, name) for name in ("frames", "train", "test", "passes")}
    folder = write_sample(options.directory, size=options.size or FRAME_SIZE, seed=options.seed, **counts)
    return SampleSummary(folder, options)
