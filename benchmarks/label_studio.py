"""Pre-annotations through a real Label Studio and back: imported, shown, submitted in a browser and exported.

Install Label Studio in an environment of its own, and give its program. It listens on loopback alone,
with its analytics, error reports and version check off.
"""

import argparse
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.common import Row, at_least, at_most, finish
from gabormark.commands.export import export
from gabormark.commands.score import score
from gabormark.data.labels.read import read_labels
from gabormark.sample import write_sample
from tests import servers

MODEL = servers.ROOT / "tests/released/1/plates.model"
USER, FRAMES = "user@example.com", 4
QUIET = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "FEATURE_FLAGS_OFFLINE": "true",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
}


def check_reply(reply: httpx.Response) -> None:
    assert reply.is_success, f"{reply.url}: {reply.status_code} {reply.read()[:1000]!r}"


@contextmanager
def label_studio(program: Path, folder: Path, secret: str) -> Iterator[httpx.Client]:
    """`folder` is its document root. `secret` is both the user's password and the API's token."""
    port = servers.free_port()
    settings = QUIET | {"LOCAL_FILES_SERVING_ENABLED": "true", "LOCAL_FILES_DOCUMENT_ROOT": str(folder)}
    settings |= {
        "USERNAME": USER,
        "PASSWORD": secret,
        "USER_TOKEN": secret,
        "BASE_DATA_DIR": str(folder / "state"),
    }
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    environment |= {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
    line = [program, "start", "--no-browser", "--internal-host", "127.0.0.1", "--port", port]
    with servers.running(
        [*line, "--enable-legacy-api-token"], folder / "log", env=environment, cwd=folder
    ) as server:
        servers.wait_until(
            lambda: servers.is_listening(port) or server.poll() is not None, "Label Studio", 480
        )
        assert server.poll() is None, (folder / "log").read_text()
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"Authorization": f"Token {secret}"},
            event_hooks={"response": [check_reply]},
            timeout=120,
            trust_env=False,
        ) as client:
            yield client


def submit_unchanged(address: str, secret: str, project: int, tasks: list[int]) -> None:
    """The editor starts each task from its prediction, and writes the regions anew as it submits them."""
    with sync_playwright() as playwright:
        # No other host resolves, whatever the page asks for.
        only_loopback = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        browser = playwright.chromium.launch(
            executable_path=servers.find_tool("chromium"), args=only_loopback
        )
        page = browser.new_page(base_url=address, viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(90_000)
        page.goto("/user/login/")
        page.fill("#email", USER)
        page.fill("#password", secret)
        with page.expect_navigation():
            page.press("#password", "Enter")
        for task in tasks:
            page.goto(f"/projects/{project}/data?task={task}")
            page.wait_for_selector(".konvajs-content canvas")
            with page.expect_response(
                lambda reply: "/annotations" in reply.url and reply.request.method == "POST"
            ):
                page.get_by_role("button", name="Submit").first.click()
        browser.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the label-studio program")
    program, secret = parser.parse_args().program.absolute(), secrets.token_hex(16)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_sample(folder / "sample", frames=0, train=FRAMES, test=1, size=(320, 240))
        archive = (folder / "sample/train").rename(folder / "north gate")
        min(archive.iterdir()).rename(archive / " é+50% #1.jpg")
        score(MODEL, archive, folder / "results", workers=1)
        ours = export(
            folder / "results", folder / "out/tasks.json", format="label-studio", document_root=folder
        )
        with label_studio(program, folder, secret) as client:
            interface = Path(ours.config).read_text(encoding="utf-8")
            project = client.post(
                "/api/projects", json={"title": "Plates", "label_config": interface}
            ).json()["id"]
            client.post("/api/storages/localfiles", json={"project": project, "path": str(archive)})
            client.post(
                f"/api/projects/{project}/import",
                files={"file": ("tasks.json", Path(ours.location).read_bytes())},
            )
            tasks = client.get("/api/tasks", params={"project": project}).json()["tasks"]
            served = {client.get(task["data"]["image"]).content for task in tasks}
            submit_unchanged(str(client.base_url), secret, project, [task["id"] for task in tasks])
            exported = client.get(f"/api/projects/{project}/export", params={"exportType": "JSON"})
            version = client.get("/api/version").json()["release"]
        (folder / "out/back.json").write_bytes(exported.content)
        sent, back = read_labels(ours.location), read_labels(folder / "out/back.json")
        shown = sum(Path(image.location).read_bytes() in served for image in sent.images)
    same = [(image.location, len(image.points)) for image in sent.images] == [
        (image.location, len(image.points)) for image in back.images
    ]
    moved = np.abs(sent.points - back.points).max() if same else np.inf
    finish(
        [
            Row("Label Studio", version),
            at_least("images that it serves", shown, FRAMES, "{}"),
            at_least(
                "tasks submitted", sum(bool(task["annotations"]) for task in exported.json()), FRAMES, "{}"
            ),
            at_most(f"pixels that a point moved, in {len(sent.points)} objects", moved, 0.01, "{:.3f}"),
        ]
    )


if __name__ == "__main__":
    main()
