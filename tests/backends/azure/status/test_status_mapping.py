import json

import pytest

from retrainer.backends.azure.status.status_mapping import failure_from

pytestmark = pytest.mark.azure

EXIT = "Execution failed. User process 'python' exited with status code 1."
DATA = "Error Code: ScriptExecution.{}\nNative Error: error in streaming\n\t{}\nError Message: No."


@pytest.mark.parametrize(
    ("message", "kind", "kept", "cut"),
    [
        (f"{EXIT} Please check log file 'std_log.txt'. Error: out of quota", "error", "code 1", "quota"),
        (f"{EXIT} Error: preempted NoIdentityOnCompute", "error", "code 1", "preempted"),
        (
            DATA.format("StreamAccess.Authentication", "NoIdentityOnCompute"),
            "access",
            "has no identity",
            "\n",
        ),
        (DATA.format("WriteStreams.Authentication", "PermissionDenied(None)"), "access", "Denied", "\n"),
        (DATA.format("StreamAccess.NotFound", "StreamError(NotFound)"), "error", "Error(NotFound)", "\n"),
        (f"{'Mounting failed. ' * 60}NoIdentityOnCompute", "access", "has no identity", "\n"),
    ],
)
def test_only_the_scripts_log_is_cut_from_an_error(message, kind, kept, cut):
    failure = failure_from(json.dumps({"error": {"code": "UserError", "message": message}}))
    assert (failure.kind, kept in failure.message, cut in failure.message) == (kind, True, False)


def test_a_cause_among_the_details_is_kept():
    error = {"code": "UserError", "message": "It failed.", "details": [{"message": "The quota is used up."}]}
    failure = failure_from(json.dumps({"error": error}))
    assert (failure.kind, failure.message) == ("quota", "It failed. The quota is used up")
