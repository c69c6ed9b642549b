"""What programs written for `tf.errors` do with `tffs.errors`."""

import pickle

import pytest

from tffs import errors, gfile

# In the order of their codes, from 1.
STATUSES = """Cancelled Unknown Invalid_Argument Deadline_Exceeded Not_Found Already_Exists Permission_Denied
    Resource_Exhausted Failed_Precondition Aborted Out_Of_Range Unimplemented Internal Unavailable Data_Loss
    Unauthenticated"""


@pytest.mark.parametrize(("code", "status"), list(enumerate(STATUSES.split(), 1)))
def test_each_error_is_made_as_in_tensorflow(code, status):
    kind = getattr(errors, status.replace("_", "") + "Error")
    for made in (kind(None, None, "why"), kind(node_def=None, op=None, message="why"), kind(None, None, message="why")):
        for error in (made, pickle.loads(pickle.dumps(made))):
            assert type(error) is kind
            assert (error.message, str(error), error.filename, error.op, error.node_def) == ("why", "why", *[None] * 3)
            assert error.error_code == getattr(errors, status.upper()) == code


def test_the_base_takes_a_code():
    error = pickle.loads(pickle.dumps(errors.OpError(None, None, "why", errors.ABORTED)))
    assert (error.error_code, errors.OpError.error_code, errors.OK) == (errors.ABORTED, errors.UNKNOWN, 0)


def test_a_message_and_a_path_still_do():
    for error in (errors.NotFoundError("why", "p"), errors.NotFoundError(message="why", path="p")):
        assert str(pickle.loads(pickle.dumps(error))) == "'p': why"


def test_a_raised_error_has_its_code_and_path(root):
    with pytest.raises(errors.OpError) as raised:
        gfile.GFile(f"{root}/missing").read()
    assert (raised.value.error_code, raised.value.filename) == (errors.NOT_FOUND, f"{root}/missing")
    assert raised.value.message
