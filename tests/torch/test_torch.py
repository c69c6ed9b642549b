"""Run by `make test-torch`."""

import io
import os

import pytest
import torch
from torch.utils.data import DataLoader

import tffs
from tests.test_docs import ROOT, examples, run


@pytest.mark.parametrize("zipped", [True, False])
def test_save_and_load(server, zipped):
    tffs.configure(chunk_size=256 << 10)
    state = torch.nn.Linear(800, 800).state_dict()
    with tffs.open(server.url("model.pt"), "wb") as file:
        torch.save(state, file, _use_new_zipfile_serialization=zipped)
    torch.testing.assert_close(torch.load(io.BytesIO(server.get("model.pt"))), state, rtol=0, atol=0)
    with tffs.Path(server.url("model.pt")).open("rb") as file:
        torch.testing.assert_close(torch.load(file), state, rtol=0, atol=0)


def test_a_save_that_fails_keeps_the_old_checkpoint(server):
    server.put("model.pt", b"old")
    with pytest.raises(TypeError, match="pickle"), tffs.open(server.url("model.pt"), "wb") as file:
        torch.save({"weights": torch.ones(1000), "unpicklable": (step for step in ())}, file)
    assert server.get("model.pt") == b"old"


def test_a_url_in_place_of_a_file_writes_nothing_locally(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(TypeError, match="not on local disk"):
        torch.save(torch.ones(1), tffs.Path("gs://bucket/model.pt"))
    assert os.listdir() == []


class Samples:
    """Each sample is a file of its own, and a record from a shard that the parent opened."""

    RECORD = 100_000

    def __init__(self, paths, shard):
        self.paths, self.shard = paths, shard

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        self.shard.seek(index * self.RECORD)
        return os.getpid(), self.paths[index].read_bytes(), self.shard.read(self.RECORD)


def test_forked_workers_read_after_the_parent_has(server):
    files = [server.put_random(f"samples/{index:02}", 5000) for index in range(32)]
    records = [server.put_random("shard", Samples.RECORD) for _ in files]
    server.put("shard", b"".join(records))
    paths = list(tffs.Path(server.url("samples")).iterdir())
    with tffs.open(server.url("shard"), "rb") as shard, tffs.open(server.url("log"), "w") as log:
        samples = Samples(paths, shard)
        assert list(tffs.read_many(paths)) == files
        loader = DataLoader(samples, batch_size=None, num_workers=2, multiprocessing_context="fork", timeout=60)
        for epoch in range(2):
            assert samples[epoch][1:] == (files[epoch], records[epoch])
            log.write(f"epoch {epoch}\n")
            pids, got_files, got_records = zip(*loader, strict=True)
            assert len(set(pids) - {os.getpid()}) == 2
            assert (list(got_files), list(got_records)) == (files, records)
        assert server.get("log") is None
    assert server.get("log") == b"epoch 0\nepoch 1\n"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_the_second_epoch_of_the_docs_example_makes_no_request(server, tmp_path, monkeypatch, method):
    [example] = examples(ROOT / "docs" / "disk-cache.md", torch=True)
    example = example.replace("num_workers=2", f"num_workers=2, multiprocessing_context={method!r}")
    (tmp_path / "example.py").write_text(example.replace("my-bucket", server.bucket))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert run("example.py", tmp_path).splitlines() == ["epoch 0: 8 requests", "epoch 1: 0 requests"]
    assert len(server.log.downloads) == 8
