"""With this folder on its path, a scoring process meets the faults that files' names ask for."""

import os
import signal
import sys
import time
from pathlib import Path


def _hang(location):
    """Note the time limit and bring it forward, so that no test has to wait for it."""
    left, _ = signal.getitimer(signal.ITIMER_REAL)
    Path(f"{location}.limit").write_text(str(left))
    signal.setitimer(signal.ITIMER_REAL, min(left, 0.01))
    time.sleep(600)


def _misbehave(location):
    name, tries = Path(location).name, Path(f"{location}.tries")
    if name.startswith("once") and not tries.exists():
        tries.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    if name.startswith("crash"):
        os.kill(os.getpid(), signal.SIGSEGV)
    if name.startswith("hang"):
        _hang(location)
    if name.startswith("spin"):
        signal.setitimer(signal.ITIMER_PROF, min(signal.getitimer(signal.ITIMER_PROF)[0], 0.01))
        while True:
            pass
    if name.startswith("wait"):
        Path(f"{location}.waiting").touch()
        while not Path(f"{location}.go").exists():
            time.sleep(0.01)
        Path(f"{location}.go").unlink()
    if name.startswith("odd"):
        raise ZeroDivisionError("nobody foresaw this")


def _install():
    from gabormark.data import storage
    from gabormark.data.archive import frames

    still_frame, video_frames, plan_video = frames.still_frame, frames.video_frames, frames.plan_video
    read_bytes = storage.read_bytes

    def faulty_still(archive, name, data):
        _misbehave(archive.location_of(name))
        return still_frame(archive, name, data)

    def faulty_plan(archive, name, every, frames):
        if "header" in name:
            _misbehave(archive.location_of(name))
        return plan_video(archive, name, every=every, frames=20)

    def faulty_video(archive, name, span):
        for frame in video_frames(archive, name, span):
            if frame.index == 25:
                _misbehave(archive.location_of(name))
                _refuse(archive.location_of(name))
            yield frame

    def faulty_read(location):
        _refuse(location)
        if Path(f"{location}.stall").exists():
            _hang(location)
        return read_bytes(location)

    def _refuse(location):
        """`NAME.fault` holds the kind of error, and `NAME.once` makes it pass."""
        if (fault := Path(f"{location}.fault")).exists():
            kind = getattr(storage, fault.read_text())
            if Path(f"{location}.once").exists():
                fault.unlink()
            raise kind(f"Cannot read {location}: on purpose.")

    frames.still_frame, frames.video_frames, frames.plan_video = faulty_still, faulty_video, faulty_plan
    storage.read_bytes = faulty_read


if "gabormark.engine.isolation" in " ".join(sys.orig_argv):
    _install()
