"""Every scenario in which `tffs.gfile` departs from TensorFlow's recorded answer, and what it does instead."""

from tests.gfile.probe import RECORDED

F = "b'one\\ntwo\\n'"


def returns(value=None, tree=None):
    return {"returns": value} | ({"tree": tree} if tree else {})


def raises(status, tree=None):
    return {"raises": f"{status}Error"} | ({"tree": tree} if tree else {})


def gone(*paths):
    return returns(None, dict.fromkeys(paths))


# TensorFlow's defects. The comment says what it does.
DEFECTS = {
    # It empties the file and succeeds.
    "copy/onto_itself_overwrite": returns(),
    "local/copy/onto_own_link": returns(),
    # It empties or creates the destination, then raises.
    "copy/dir": raises("InvalidArgument"),
    "copy/dir_onto_file": raises("InvalidArgument"),
    "copy/dir_into_itself": raises("InvalidArgument"),
    # It reopens the file, which in mode w empties it.
    "gfile/write_after_close": raises("InvalidArgument", {"f": "b'first'"}),
    "gfile/tell_after_close": raises("InvalidArgument", {"f": "b'a'"}),
    "gfile/append_after_close": raises("InvalidArgument", {"f": "b'one\\ntwo\\nfirst'"}),
    # The first write discards the whole file.
    "mode/r+/write": raises("Unimplemented"),
    "mode/r+b/write": raises("Unimplemented"),
    # The write lands at the end.
    "gfile/seek_then_write": raises("Unimplemented", {"f": "b'abc'"}),
    # It follows the link and empties its target, d.
    "local/rmtree/to_d": gone("to_d", "to_d/s", "to_d/s/y", "to_d/x"),
    "local/rmtree/holder": gone("holder", "holder/to_d", "holder/to_d/s", "holder/to_d/s/y", "holder/to_d/x"),
    # It calls a dangling link missing.
    "local/rmtree/broken": gone("broken"),
    # It cuts the name at the NUL and deletes that other file.
    "remove/nul_in_name": raises("InvalidArgument"),
    # Lines lose every carriage return.
    "gfile/crlf_lines_binary": returns(["b'a\\r\\n'", "b'b\\r\\n'"]),
    "gfile/lone_cr_lines": returns(["a\rb\n"]),
    # A counted read fails on valid UTF-8.
    "gfile/accents_split": returns("h\xe9"),
    # A reader that has met the end misses appended bytes.
    "gfile/follow_growth": returns(["one\ntwo\n", None, "new"], {"f": "b'one\\ntwo\\nnew'"}),
    # It succeeds on a file.
    "mkdir/file": raises("AlreadyExists"),
    # It crashes after the callback.
    "walk/onerror": returns([[], 1]),
    # Two question marks match one two-byte character.
    "glob/??1": returns([]),
    # A doubled slash matches nothing.
    "glob/d//a*": returns(["<root>/d//a1"]),
    # TypeError.
    "glob/bytes": returns(["<root>/f"]),
    "glob/pathlike": returns(["<root>/f"]),
    "gfile/read_none": returns("b'one\\ntwo\\nthree'"),
    "gfile/readline_limit": returns("b'on'"),
    # The standard library cannot use the handle.
    "gfile/text_wrapper": returns("a\nb\n"),
    "zipfile/wb": returns("b'one\\ntwo\\nthree'"),
}

ON_DISK = RECORDED | DEFECTS

# What a bucket forces, and ram:// with it.
FORCED = {
    # A parent need not exist.
    "mkdir/parent_missing": returns(None, {"m": "<dir>", "m/n": "<dir>"}),
    "write/parent_missing": returns(None, {"m": "<dir>", "m/n": "b'new'"}),
    "append/parent_missing": returns(None, {"m": "<dir>", "m/n": "b'new'"}),
    "copy/parent_missing": returns(None, {"m": "<dir>", "m/n": F}),
    "rename/parent_missing": returns(None, {"f": None, "m": "<dir>", "m/n": F}),
    # A name can be a file and a directory, so what is under a file is merely missing, and can be made.
    "stat/parent_is_file": raises("NotFound"),
    "read/parent_is_file": raises("NotFound"),
    "remove/parent_is_file": raises("NotFound"),
    "copy/source_under_file": raises("NotFound"),
    "rename/source_under_file": raises("NotFound"),
    "mkdir/parent_is_file": returns(None, {"f": f"<dir> and {F}", "f/n": "<dir>"}),
    "makedirs/parent_is_file": returns(None, {"f": f"<dir> and {F}", "f/n": "<dir>"}),
    "write/parent_is_file": returns(None, {"f": f"<dir> and {F}", "f/n": "b'new'"}),
    "append/parent_is_file": returns(None, {"f": f"<dir> and {F}", "f/n": "b'new'"}),
    "copy/parent_is_file": returns(None, {"g": "<dir> and b'other'", "g/n": F}),
    "rename/parent_is_file": returns(None, {"f": None, "g": "<dir> and b'other'", "g/n": F}),
    "write/dir": returns(None, {"d": "<dir> and b'new'"}),
    "append/dir": returns(None, {"d": "<dir> and b'new'"}),
    "write/empty_dir": returns(None, {"e": "<dir> and b'new'"}),
    "append/empty_dir": returns(None, {"e": "<dir> and b'new'"}),
    # Names are literal.
    "exists/dots": returns([False] * 4),
    "exists/file_slash": returns(False),
    "write/missing_slash": raises("FailedPrecondition"),
    "remove/nul_in_name": raises("NotFound"),
    "glob/d//a1": returns([]),
    "glob/d//a*": returns([]),
    "glob/d/./a*": returns([]),
    "glob/d/../a?": returns([]),
    # A reader stays on one version.
    "gfile/follow_growth": RECORDED["gfile/follow_growth"],
}

IN_A_BUCKET = ON_DISK | FORCED
