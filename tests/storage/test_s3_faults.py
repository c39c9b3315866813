"""What AWS documents and a test server does not do, against a mock on loopback."""

import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import pytest

from gabormark.data import storage
from gabormark.data.archive.listing import Archive, Listing
from gabormark.data.archive.pattern import PathPattern
from gabormark.data.storage import s3

KEYS_A_PAGE = 3
WHEN = "2026-03-01T00:00:00Z"


class Handler(BaseHTTPRequestHandler):
    """One bucket. The server's `intercept(handler)` may answer in its place, and then returns True."""

    def serve(self):
        url, objects = urlsplit(self.path), self.server.objects
        self.key, self.body = unquote(url.path)[3:], self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.server.intercept(self):
            return
        if "list-type" in url.query:
            self.list(dict(parse_qsl(url.query)))
        elif url.query == "delete":
            key = self.body.decode().partition("<Key>")[2].partition("</Key>")[0]
            objects.pop(key, None)
            self.reply(200, f"<DeleteResult><Deleted><Key>{key}</Key></Deleted></DeleteResult>".encode())
        elif self.command == "DELETE":
            objects.pop(self.key, None)
            self.reply(204)
        elif self.command != "PUT":
            self.reply(200, objects[self.key]) if self.key in objects else self.refuse(404, "NoSuchKey")
        elif self.headers["If-None-Match"] and self.key in objects:
            self.refuse(412, "PreconditionFailed")
        else:
            objects[self.key] = self.body
            self.reply(200)

    do_GET = do_PUT = do_HEAD = do_POST = do_DELETE = serve

    def list(self, query):
        prefix, names = query.get("prefix", ""), set()
        for key in self.server.objects:
            if key.startswith(prefix) and key > query.get("start-after", ""):
                head, slash, _ = key[len(prefix) :].partition(query.get("delimiter", "\0"))
                names.add(prefix + head + slash)
        start, is_encoded = int(query.get("continuation-token", 0)), "encoding-type" in query
        parts = ["<EncodingType>url</EncodingType>"] * is_encoded
        for name in sorted(names)[start : start + KEYS_A_PAGE]:
            text = quote(name) if is_encoded else name.replace("\r", "&#13;")
            facts = f"<Size>1</Size><ETag>e</ETag><LastModified>{WHEN}</LastModified>"
            is_key = name in self.server.objects
            parts.append(
                f"<Contents><Key>{text}</Key>{facts}</Contents>"
                if is_key
                else f"<CommonPrefixes><Prefix>{text}</Prefix></CommonPrefixes>"
            )
        if (stop := start + KEYS_A_PAGE) < len(names):
            parts.append(
                f"<IsTruncated>true</IsTruncated><NextContinuationToken>{stop}</NextContinuationToken>"
            )
        self.reply(200, f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode())

    def reply(self, status, body=b""):
        self.send_response_only(status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", '"e"')
        self.send_header("Last-Modified", "Sun, 01 Mar 2026 00:00:00 GMT")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)
        return True

    def refuse(self, status, code):
        return self.reply(status, f"<Error><Code>{code}</Code></Error>".encode())


@pytest.fixture
def mock(monkeypatch):
    """The server of s3://b. Pauses between tries are cut to nothing."""
    instant = timedelta(microseconds=100)
    monkeypatch.setitem(s3.RETRY, "backoff", {"init_backoff": instant, "max_backoff": 2 * instant, "base": 2})
    s3._connect.cache_clear()
    s3._check_conditional_writes.cache_clear()
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.objects, server.intercept = {}, lambda request: False
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("lands", "won"), [(b"ours", True), (b"theirs", False), (None, True)])
@pytest.mark.parametrize("first_answer", [409, 500, None])
def test_a_conflict_is_tried_again_until_the_request_under_way_has_ended(mock, first_answer, lands, won):
    answers = iter([first_answer, *[409] * 5])

    def intercept(request):
        if (request.command, request.key) != ("PUT", "journal/1"):
            return False
        if (status := next(answers, 200)) == 200:
            mock.objects.update({request.key: lands} if lands else {})
            return False
        return status is None or request.refuse(status, "ConditionalRequestConflict")  # None hangs up.

    mock.intercept = intercept
    assert storage.create("s3://b/journal/1", b"ours") == won
    assert mock.objects == {"journal/1": lands or b"ours"}


def test_a_conflict_that_never_ends_is_an_error_and_no_lost_race(mock, monkeypatch):
    storage.create("s3://b/0", b"first")
    monkeypatch.setitem(s3.RETRY, "retry_timeout", timedelta(0))
    mock.intercept = lambda request: request.command == "PUT" and request.refuse(409, "Conflict")
    with pytest.raises(storage.StorageError, match="conflict"):
        storage.create("s3://b/1", b"ours")


def test_a_server_that_ignores_the_condition_is_refused_before_it_is_written_to(mock):
    mock.objects["journal/1"] = b"theirs"
    mock.intercept = lambda request: request.headers.__delitem__("If-None-Match")
    with pytest.raises(storage.StorageError, match="ignores If-None-Match"):
        storage.create("s3://b/journal/1", b"ours")
    assert mock.objects == {"journal/1": b"theirs"}


SHORTEST_PAUSE = s3.RETRY["backoff"]["init_backoff"]


def test_a_server_that_is_away_for_half_a_minute_is_waited_for(mock):
    away = timedelta(seconds=30)
    refusals = iter(range(away // SHORTEST_PAUSE))
    mock.objects["a"] = b"back"
    mock.intercept = lambda request: next(refusals, None) is not None and request.refuse(503, "SlowDown")
    assert storage.read_bytes("s3://b/a") == b"back"
    assert s3.RETRY["retry_timeout"] > 2 * away


def test_an_endpoint_that_never_answered_is_not_waited_for(mock):
    hang_ups = []
    mock.intercept = lambda request: hang_ups.append(request) or True
    with pytest.raises(storage.StorageError, match=r"no S3 server answers at 127.* Check AWS_ENDPOINT_URL"):
        storage.read_bytes("s3://b/a")
    assert len(hang_ups) < 10


def test_a_server_that_has_answered_is_waited_for(mock):
    storage.write_bytes("s3://b/a", b"back")
    hang_ups = iter([True] * 50)
    mock.intercept = lambda request: next(hang_ups, False)
    assert storage.read_bytes("s3://b/a") == b"back"


def test_a_password_in_the_servers_address_is_not_repeated(mock, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://me:hunter2@127.0.0.1:{mock.server_port}")
    mock.intercept = lambda request: request.reply(400, b"Bad request")
    with pytest.raises(storage.StorageError, match="400") as caught:
        storage.read_bytes("s3://b/a")
    assert "hunter2" not in str(caught.value)


def test_an_object_in_glacier_gives_the_true_cause(mock):
    mock.objects["a.mp4"] = b"cold"
    mock.intercept = lambda request: request.command == "GET" and request.refuse(403, "InvalidObjectState")
    for read in storage.read_bytes, lambda url: storage.open_file(url).read(1):
        with pytest.raises(storage.Forbidden, match="Glacier") as caught:
            read("s3://b/a.mp4")
        assert "credentials" not in str(caught.value)


@pytest.mark.parametrize("files_a_turn", [1, 100])
@pytest.mark.parametrize("pattern", [None, PathPattern("{camera}/*")])
@pytest.mark.parametrize("odd", ["n//x.jpg", "/x.jpg", "n/./x.jpg", "n/4.jpg\r", "n\r/x.jpg"])
def test_an_odd_key_is_named_and_the_rest_is_listed(mock, monkeypatch, odd, pattern, files_a_turn):
    monkeypatch.setattr("gabormark.data.archive.listing.FILES_A_TURN", files_a_turn)
    monkeypatch.setattr(s3, "PAGE", 2)
    names = [f"{camera}/{number}.jpg" for camera in "anz" for number in range(7)]
    mock.objects.update(dict.fromkeys([f"in/{name}" for name in (*names, odd)], b"x"))
    listing = Listing(Archive("s3://b/in", "s3://b/in", pattern=pattern))
    assert sorted(source.name for source in listing) == names
    (sentence,) = listing.unreadable
    assert sentence.isprintable() and ascii(f"in/{odd.removesuffix('x.jpg')}")[1:-1] in sentence
    assert storage.exists("s3://b/in/n")
