"""CVAT's XML, version 1.1, for images and for video. It counts from the image's corner."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from xml.etree.ElementTree import Element

from gabormark.data import storage
from gabormark.data.archive.source import is_video
from gabormark.data.labels import annotations as draw
from gabormark.data.labels.annotations import Drawing, Keypoint, Point, from_corner
from gabormark.data.labels.draft import Draft, stated
from gabormark.data.labels.formats.documents import at_place
from gabormark.data.labels.grouping import grouped
from gabormark.data.labels.records import frame_name
from gabormark.errors import GabormarkError

_FRAME = re.compile(r"frame_([0-9]{6,12})")


def read_cvat(draft: Draft, root: Element, location: str) -> None:
    draft.usual_folders = (".", "images")
    # A label that ever holds several points in one element is a kind; otherwise it is a landmark.
    kinds = {
        item.get("label", owner.get("label", ""))
        for owner in root
        for item in owner.iterfind("points")
        if ";" in item.get("points", "")
    }
    if root.find("track") is not None:
        _read_tracks(draft, root, location, kinds)
    images = root.findall("image")
    frames = [int(match[1]) for image in images if (match := _FRAME.fullmatch(image.get("name", "")))]
    name_of = _frame_names(draft, root, frames) if frames else None
    for image in images:
        with at_place(f"{location}, image {image.get('name', image.get('id'))}"):
            name = posixpath.join(image.get("subset", ""), image.attrib["name"])
            if name_of and (match := _FRAME.fullmatch(name)):
                name = name_of(int(match[1]))
            drawn = [
                (_drawing(one, one.get("label", ""), kinds), _tie(one)) for one in image if one.tag != "tag"
            ]
            draft.add(name, grouped(drawn), stated(image.get("width"), image.get("height")))


def _read_tracks(draft: Draft, root: Element, location: str, kinds: set[str]) -> None:
    """Only the frames on which someone placed a shape are taken. CVAT interpolates the others."""
    if len(root.findall("meta/project/tasks/task")) > 1 or root.findtext("meta//mode") == "annotation":
        raise GabormarkError(
            f"{location} holds CVAT's tracks, but not of one video. Export as 'CVAT for images 1.1'."
        )
    drawn, keyframes = defaultdict(list), set()
    for track in root.iterfind("track"):
        with at_place(f"{location}, track {track.get('id')}"):
            for shape in track:
                if shape.tag != "attribute" and _is_in_view(shape):
                    frame = int(shape.attrib["frame"])
                    drawn[frame].append((_drawing(shape, track.get("label", ""), kinds), _tie(track)))
                    if any(part.get("keyframe") == "1" for part in shape.iter()):
                        keyframes.add(frame)
    name_of = _frame_names(draft, root, sorted(keyframes))
    if not name_of:
        raise GabormarkError(
            f"{location} holds CVAT's tracks, but does not name their video. "
            "Give --images, with a folder that holds that video alone."
        )
    canvas = stated(*(root.findtext(f"meta//original_size/{side}") for side in ("width", "height")))
    for frame in sorted(keyframes):
        draft.add(name_of(frame), grouped(drawn[frame]), canvas)
    if left := len(drawn) - len(keyframes):
        draft.note(f"the tracks' keyframes are taken, and {left:,} interpolated frames are left out")


def _frame_names(draft: Draft, root: Element, frames: list[int]) -> Callable[[int], str] | None:
    """A frame is the still that was exported with the labels, or else in the task's video."""
    still = "frame_{:06d}".format
    if not frames or draft.has_image(still(frames[0])):
        return still
    named = [source for element in root.iterfind("meta//source") if is_video(source := element.text or "")]
    nearby = [file.name for file in storage.list_folder(draft.images or draft.folder)[1]]
    videos = named or list(filter(is_video, nearby))
    if len(videos) != 1:
        return None
    if not named:
        draft.note(f"the labels do not name their video, so they are taken to be of {videos[0]}")
    return lambda frame: frame_name(videos[0], frame)


def _is_in_view(shape: Element) -> bool:
    return any(part.get("outside") != "1" for part in shape.findall("points") or [shape])


def _tie(element: Element) -> str | None:
    return None if element.get("group_id") == "0" else element.get("group_id")


def _drawing(element: Element, label: str, kinds: set[str]) -> Drawing:
    match element.tag:
        case "skeleton":
            return draw.named(
                label, [(one.attrib["label"], _position(one)) for one in element.iter("points")]
            )
        case "points" if label in kinds:
            return draw.numbered(label, _vertices(element))
        case "points":
            return Keypoint(label, _position(element))
        case "polygon":
            return draw.polygon(label, _vertices(element))
        case "box":
            first, last = (from_corner(*(element.attrib[axis + at] for axis in "xy")) for at in ("tl", "br"))
            return draw.box(label, first, last, float(element.get("rotation", 0)))
        case "mask":
            x, y, width, height = (float(element.get(name, 0)) for name in ("left", "top", "width", "height"))
            return draw.unusable(label, "mask", [from_corner(x, y), from_corner(x + width, y + height)])
    return draw.unusable(label, element.tag)


def _position(element: Element) -> Point | None:
    return None if element.get("outside") == "1" else _vertices(element)[0]


def _vertices(element: Element) -> list[Point]:
    return [from_corner(*pair.split(",")) for pair in element.attrib["points"].split(";")]
