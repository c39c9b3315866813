from concurrent.futures import ThreadPoolExecutor

import pytest
import zarr

from gabormark.data import storage
from gabormark.errors import UsageError
from tests import servers

ODD_NAMES = ["a b.jpg", "Überweg/日本語.JPG", "50%20+#?[x]&=.png", "deep/er/still.png"]


def test_names_come_back_as_written(anywhere):
    for name in ODD_NAMES:
        storage.write_bytes(storage.join(anywhere, name), name.encode())
    files = list(storage.list_files(anywhere))
    assert sorted(file.name for file in files) == sorted(ODD_NAMES)
    for file in files:
        location = storage.join(anywhere, file.name)
        assert storage.read_bytes(location) == file.name.encode()
        assert storage.describe(location).size == file.size
        storage.move(location, storage.join(anywhere, "moved", file.name))
    folders, files = storage.list_folder(storage.join(anywhere, "moved"))
    assert folders == ["deep", "Überweg"]
    assert [file.name for file in files] == ["50%20+#?[x]&=.png", "a b.jpg"]


def test_what_is_missing(anywhere):
    missing = storage.join(anywhere, "missing")
    assert not storage.exists(missing)
    assert list(storage.list_files(missing)) == []
    assert storage.list_folder(missing) == ([], [])
    storage.delete(missing)
    storage.delete_folder(missing)
    for use in (storage.read_bytes, storage.describe, storage.open_file, lambda x: storage.move(x, x + "2")):
        with pytest.raises(storage.NotFound, match="missing"):
            use(missing)


def test_a_folder_is_not_its_longer_named_neighbour(anywhere):
    storage.write_bytes(f"{anywhere}/a/1", b"1")
    storage.write_bytes(f"{anywhere}/ab/2", b"2")
    assert storage.exists(f"{anywhere}/a")
    with pytest.raises(storage.NotFound):
        storage.describe(f"{anywhere}/a")
    storage.delete_folder(f"{anywhere}/a")
    assert [file.name for file in storage.list_files(anywhere)] == ["ab/2"]


def test_one_of_many_creators_wins(anywhere):
    location = storage.join(anywhere, "claim")
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda n: storage.create(location, bytes([n])), range(8)))
    assert sum(won) == 1
    assert storage.read_bytes(location) == bytes([won.index(True)])


def test_a_reader_seeks(anywhere):
    data = bytes(range(256)) * 20_000
    storage.write_bytes(f"{anywhere}/large", data)
    with storage.open_file(f"{anywhere}/large") as file:
        assert file.read(3) == data[:3]
        file.seek(-5, 2)
        assert file.read(100) == data[-5:]
        file.seek(7)
        assert file.read() == data[7:]


def test_zarr_round_trip(anywhere):
    zarr.create_array(storage.zarr_store(f"{anywhere}/x.zarr"), shape=(3,), dtype="i4")[:] = [1, 2, 3]
    assert zarr.open_array(storage.zarr_store(f"{anywhere}/x.zarr"))[:].tolist() == [1, 2, 3]


def test_listing_passes_the_first_page(s3):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: storage.write_bytes(f"{s3}/{n}", b""), range(1010)))
    assert len(list(storage.list_files(s3))) == len(storage.list_folder(s3)[1]) == 1010


def test_a_link_to_a_parent_is_not_followed_for_ever(tmp_path):
    storage.write_bytes(f"{tmp_path}/a/1", b"1")
    (tmp_path / "a/up").symlink_to(tmp_path)
    assert [file.name for file in storage.list_files(str(tmp_path))] == ["a/1"]


def test_wrong_credentials_are_named_but_not_shown(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(storage.Forbidden, match="credentials") as caught:
        storage.read_bytes(f"{s3}/x")
    assert "wrong-secret" not in str(caught.value)
    assert servers.ACCESS_KEY not in str(caught.value)


@pytest.mark.parametrize(
    "location", ["gs://bucket/x", "s3://key:hunter2@bucket/x", "s3://key:hunter2/b@bucket/x", "s3://"]
)
def test_locations_that_are_refused(location):
    with pytest.raises(UsageError) as caught:
        storage.absolute(location)
    assert "hunter2" not in str(caught.value)


def test_locations_are_tidied():
    assert storage.absolute("s3://bucket/a/../b//c/") == "s3://bucket/b/c"
    assert storage.parent("s3://bucket/a") == storage.parent("s3://bucket") == "s3://bucket"
    assert storage.join("/", "a", "", "b") == "/a/b"
