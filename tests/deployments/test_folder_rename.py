"""In a hierarchical bucket, renaming a directory is one folder rename."""

import fsspec
import pytest

import tffs
from tests.core.conftest import until
from tests.support.faults import Call, LostReply, Reset, Status
from tffs import errors, gfile

FILES = ["a", "deep/b"]


@pytest.fixture
def hns(server):
    tffs.configure(retry_delay=0.001)
    server.rules.hierarchical = True
    server.put_many([f"tmp/{name}" for name in FILES], b"data")
    return server


def is_rename(request):
    return request.kind == "folder" and request.destination is not None


def is_poll(request):
    return request.kind == "folder" and request.method == "GET" and "/" not in request.name


def assert_only_under(server, top):
    assert server.names() == [f"{top}/{name}" for name in FILES]
    assert not server.log.of("move", "rewrite", "batch", "upload")


@pytest.mark.parametrize(
    "rename",
    [tffs.rename, gfile.rename, lambda old, new: tffs.Path(old).rename(new)],
    ids=["tffs", "gfile", "Path"],
)
@pytest.mark.parametrize("target", ["done", "new/parents/é #?%"])
def test_one_rename_moves_it_all(hns, rename, target):
    hns.rules.operation_polls = 3

    rename(hns.url("tmp"), hns.url(target))

    assert_only_under(hns, target)
    assert [(each.name, each.destination) for each in hns.log if is_rename(each)] == [("tmp/", f"{target}/")]
    assert "tmp/" not in hns.folders()


def test_fsspecs_mv_is_one_rename(hns):
    fsspec.filesystem("tffs+gs").mv(f"{hns.bucket}/tmp", f"{hns.bucket}/done", recursive=True)
    assert_only_under(hns, "done")


def test_requests_do_not_grow_with_the_folder(hns):
    hns.put_many([f"tmp/{number}" for number in range(1500)])
    tffs.rename(hns.url("tmp"), hns.url("done"))
    assert hns.log.kinds == ["metadata", "list", "layout", "folder", "folder"]


def test_caches_forget_both_names(hns):
    hns.put("done/a", b"old")
    assert (tffs.read_bytes(hns.url("tmp/a")), tffs.read_bytes(hns.url("done/a"))) == (b"data", b"old")
    hns.delete("done/a")

    tffs.rename(hns.url("tmp"), hns.url("done"))

    assert (tffs.exists(hns.url("tmp/a")), tffs.read_bytes(hns.url("done/a"))) == (False, b"data")


def test_an_empty_target_is_replaced(hns):
    tffs.makedirs(hns.url("done"))
    hns.log.clear()
    tffs.rename(hns.url("tmp"), hns.url("done"))
    assert_only_under(hns, "done")


def test_a_target_that_holds_files_is_merged_into(hns):
    hns.put("done/other")
    tffs.rename(hns.url("tmp"), hns.url("done"))
    assert [name for name in hns.names() if not name.endswith("/")] == ["done/a", "done/deep/b", "done/other"]


def test_the_loser_of_a_race_does_not_merge_where_that_is_refused(hns):
    hns.faults.add(Call(lambda: hns.put("done/winner")), where=is_rename)
    with pytest.raises(errors.NotEmptyError):
        tffs.Path(hns.url("tmp")).rename(hns.url("done"))
    assert hns.names() == ["done/winner", "tmp/a", "tmp/deep/b"]


@pytest.mark.parametrize("idempotency", [False, True])
@pytest.mark.parametrize("polls", [0, 6])
@pytest.mark.parametrize("fault", [LostReply, Reset, lambda: Status(503, applied=True)], ids=["lost", "reset", "503"])
def test_a_lost_reply_still_ends_in_one_rename(hns, fault, polls, idempotency):
    hns.rules.operation_polls, hns.rules.idempotency = polls, idempotency
    faults = [hns.faults.add(fault(), where=is_rename), hns.faults.add(fault(), where=is_poll)]

    tffs.rename(hns.url("tmp"), hns.url("done"))

    assert_only_under(hns, "done")
    assert faults[0].fired


def test_a_failed_operation_is_an_error(hns):
    hns.rules.operation_polls, hns.rules.operation_error = 1, {"code": 10, "message": "A write was in the way."}
    with pytest.raises(errors.AbortedError, match="moved nothing: A write was in the way"):
        tffs.rename(hns.url("tmp"), hns.url("done"))
    assert_only_under(hns, "tmp")


@pytest.mark.parametrize("stage", ["start", "poll", "endless"])
def test_nothing_is_copied_while_the_outcome_is_unknown(hns, stage, monkeypatch):
    tffs.configure(retry_deadline=0.05)
    monkeypatch.setattr("tffs_gcs._folders._TIMEOUTS_TO_FINISH", 0.005)
    hns.rules.operation_polls = 10**6
    if stage != "endless":
        hns.faults.add(Status(503, applied=True), where=is_rename if stage == "start" else is_poll, times=10**6)

    with pytest.raises(errors.OutcomeUnknownError, match="may still finish"):
        tffs.rename(hns.url("tmp"), hns.url("done"))

    assert_only_under(hns, "tmp")


def test_without_the_right_to_poll_the_folders_are_watched(hns):
    hns.rules.operation_polls, hns.rules.denied = 3, {"bucketOperations.get"}
    tffs.rename(hns.url("tmp"), hns.url("done"))
    assert_only_under(hns, "done")


@pytest.mark.parametrize("denied", ["folders.rename", "folders.create"])
def test_without_the_right_to_rename_a_folder_its_files_move_with_one_warning(hns, caplog, denied):
    hns.rules.denied = {denied}
    tffs.rename(hns.url("tmp"), hns.url("runs/7"))
    tffs.rename(hns.url("runs/7"), hns.url("done"))
    assert [name for name in hns.names() if not name.endswith("/")] == [f"done/{name}" for name in FILES]
    assert not tffs.exists(hns.url("tmp"))
    until(lambda: caplog.messages)
    (warning,) = caplog.messages
    assert "not atomic" in warning and f"storage.{denied}" in warning


def test_without_the_right_to_move_files_either_nothing_is_lost(hns):
    hns.rules.denied = {"folders.rename", "objects.create"}
    with pytest.raises(PermissionError):
        tffs.rename(hns.url("tmp"), hns.url("done"))
    assert hns.names() == [f"tmp/{name}" for name in FILES]


def test_another_bucket_gets_the_files_one_by_one(hns):
    other = hns.create_bucket()
    tffs.rename(hns.url("tmp"), f"gs://{other}/done")
    assert (hns.names(), hns.get("done/deep/b", bucket=other)) == ([], b"data")
