# /// script
# requires-python = ">=3.14"
# dependencies = ["onnxruntime==1.32.0", "opencv-python-headless", "rapidocr==3.10.0", "trackers==2.6.1"]
#
# [tool.uv]
# override-dependencies = ["opencv-python; sys_platform == 'never'"]
# ///
"""ByteTrack and RapidOCR, for traffic.py: a task's name as the argument, and JSON in and out.

They run in an environment of their own, since they ask for another build of OpenCV.
"""

import json
import sys
from collections import defaultdict
from itertools import product

import cv2
import numpy as np

WIDTH, BORDER = 192, 16  # of a crop, as it is read


def bytetrack(clips: dict) -> list[dict]:
    """Each clip has its `rate` and, for each of its `frames`, objects as a box and a probability.

    Returns each setting with its tracks, as a clip and the centre and width in each frame.
    """
    import supervision
    from trackers import ByteTrackTracker
    from trackers.utils.iou import BIoU, IoU

    measures, outcomes = {"IoU": IoU(), "buffered IoU": BIoU(buffer_ratio=1.0)}, []
    for measure, buffer, activation, frames in product(measures, (30, 90), (0.5, 0.8, 0.9, 0.95), (2, 4)):
        settings = {
            "lost_track_buffer": buffer,
            "track_activation_threshold": activation,
            "high_conf_det_threshold": min(activation, 0.6),
            "minimum_consecutive_frames": frames,
            "minimum_iou_threshold": 0.05,
        }
        paths: dict = defaultdict(dict)
        for name, clip in clips.items():
            tracker = ByteTrackTracker(frame_rate=clip["rate"], iou=measures[measure], **settings)
            for frame, objects in enumerate(clip["frames"]):
                rows = np.array(objects).reshape(-1, 5)
                found = tracker.update(supervision.Detections(rows[:, :4], confidence=rows[:, 4]))
                for (x0, y0, x1, y1), track in zip(
                    found.xyxy.tolist(), found.tracker_id.tolist(), strict=True
                ):
                    if track >= 0:
                        paths[name, track][frame] = (x0 + x1) / 2, (y0 + y1) / 2, x1 - x0
        tracks = [(name, list(path.items())) for (name, _), path in paths.items()]
        outcomes.append({"settings": settings | {"iou": measure}, "tracks": tracks})
    return outcomes


def ocr(passes: list[dict]) -> list[int | None]:
    """For each pass, the index of the first of its `crops` in which its `text` is read, if there is one."""
    from rapidocr import RapidOCR

    threads = {"EngineConfig.onnxruntime.intra_op_num_threads": 1}
    engine = RapidOCR(params={"Global.log_level": "error", "Det.limit_side_len": 96, **threads})

    def read(path: str) -> str:
        """Its text detector straightens a tilted line and splits two, but needs room around them."""
        crop = cv2.imread(path)
        crop = cv2.resize(
            crop, None, fx=WIDTH / crop.shape[1], fy=WIDTH / crop.shape[1], interpolation=cv2.INTER_CUBIC
        )
        crop = cv2.copyMakeBorder(crop, *[BORDER] * 4, cv2.BORDER_CONSTANT, value=cv2.mean(crop))
        return plain("".join(engine(crop, use_cls=False).txts or ()))

    def first_read(crops: list[str], text: str) -> int | None:
        return next((index for index, path in enumerate(crops) if read(path) == plain(text)), None)

    return [first_read(**each) for each in passes]


def plain(text: str) -> str:
    """Latin letters and digits. Plates draw O as 0, and I as 1."""
    return "".join(filter(lambda sign: sign.isascii() and sign.isalnum(), text.upper())).translate(
        str.maketrans("OI", "01")
    )


if __name__ == "__main__":
    json.dump({"bytetrack": bytetrack, "ocr": ocr}[sys.argv[1]](json.load(sys.stdin)), sys.stdout)
