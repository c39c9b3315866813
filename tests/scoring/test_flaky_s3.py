"""A real S3 server behind a relay that fails some requests, before or after the server has acted."""

import os
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest

from gabormark.data import storage
from tests.archive.videos import write_video
from tests.scoring.reading import read_all


@pytest.fixture
def flaky_endpoint(s3_bucket):
    server, requests = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"), count()

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            body, turn = self.rfile.read(int(self.headers.get("Content-Length", 0))), next(requests) % 9
            if turn == 2:
                return self.send_error(503)
            connection = HTTPConnection(server)
            connection.request(self.command, self.path, body, dict(self.headers))
            reply = connection.getresponse()
            data = reply.read()
            connection.close()
            if turn == 6:
                return self.send_error(500)
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(data)

        do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever).start()
        yield f"http://127.0.0.1:{relay.server_port}"
        relay.shutdown()
    assert next(requests) > 50


def test_passing_errors_change_nothing(command, run, model, fill, s3, flaky_endpoint, out, tmp_path):
    archive = fill(f"{s3}/in", [f"{number}.jpg" for number in range(20)])
    storage.write_bytes(f"{archive}/clip.mp4", write_video(tmp_path / "clip.mp4", 10).read_bytes())
    environment = os.environ | {"AWS_ENDPOINT_URL": flaky_endpoint}
    done = command("score", model, archive, "--out", f"{s3}/out", "--workers", 1, env=environment)
    assert done.returncode == 0, done.stderr
    run(archive, out)
    assert read_all(f"{s3}/out") == read_all(out)
