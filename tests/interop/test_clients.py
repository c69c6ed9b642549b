"""google-cloud-storage and gcsfs read what tffs wrote, and tffs reads what they wrote."""

import random

import gcsfs
import pytest
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage

import tffs

CHUNK = 256 << 10
FILES = {
    "empty": b"",
    "dir/a b+c%20é": b"small",
    "dir/resumable": random.Random(0).randbytes(2 * CHUNK + 5),
}
ATTRIBUTES = {"content_type": "application/x-test", "metadata": {"owner": "me"}}


class Google:
    def __init__(self, server):
        client = storage.Client("test", AnonymousCredentials(), client_options={"api_endpoint": server.endpoint})
        self.bucket = client.bucket(server.bucket)

    def write(self, name, data):
        blob = self.bucket.blob(name)
        blob.metadata = ATTRIBUTES["metadata"]
        with blob.open("wb", chunk_size=CHUNK, content_type=ATTRIBUTES["content_type"]) as file:
            file.write(data)

    def read(self, name):
        blob = self.bucket.get_blob(name)
        return blob.download_as_bytes(checksum="crc32c"), blob.content_type, blob.metadata

    def names(self):
        return [blob.name for blob in self.bucket.list_blobs()]


class Gcsfs:
    def __init__(self, server):
        self.fs = gcsfs.GCSFileSystem(token="anon", endpoint_url=server.endpoint, skip_instance_cache=True)
        self.top = f"{server.bucket}/"

    def write(self, name, data):
        with self.fs.open(self.top + name, "wb", block_size=CHUNK, **ATTRIBUTES) as file:
            file.write(data)

    def read(self, name):
        info = self.fs.info(self.top + name)
        return self.fs.cat_file(self.top + name), info["contentType"], info["metadata"]

    def names(self):
        return [path.removeprefix(self.top) for path in self.fs.find(self.top)]


@pytest.fixture(params=[Google, Gcsfs])
def peer(request, server):
    return request.param(server)


def test_they_read_what_tffs_wrote(server, peer):
    tffs.configure(chunk_size=CHUNK)
    for name, data in FILES.items():
        tffs.write_bytes(server.url(name), data, **ATTRIBUTES)

    assert len(server.log.of("start")) == 1
    assert peer.names() == sorted(FILES)
    for name, data in FILES.items():
        assert peer.read(name) == (data, *ATTRIBUTES.values())


def test_tffs_reads_what_they_wrote(server, peer):
    for name, data in FILES.items():
        peer.write(name, data)

    assert tffs.glob(server.url("**")) == [server.url(name) for name in sorted(["", "dir", *FILES])]
    for name, data in FILES.items():
        stat = tffs.stat(server.url(name))
        assert (tffs.read_bytes(server.url(name)), stat.content_type, stat.metadata) == (data, *ATTRIBUTES.values())
