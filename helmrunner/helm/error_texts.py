"""The parts of Helm's error messages that we match, since its command line has no error codes."""

import re

TIMED_OUT = re.compile("context deadline|timed out waiting for the condition")
CONTEXT_ENDED = re.compile("context deadline exceeded|context canceled")
HOOK_STAGE = re.compile(r"failed (?:pre|post)-\w+: |(?:pre|post)-\w+ hooks failed: ")
UNKNOWN_KIND = re.compile(r'no matches for kind "(\w+)" in version "(?:([^"/]+)/)?([^"/]+)"')
UNREADABLE_RECORD = re.compile(
    "from current release manifest|current release manifest contains removed"
    "|failed to delete release|unable to build kubernetes object for (?:deleting|test) hook"
)
BAD_CHART = re.compile(
    r"execution error at|parse error|<\S[^>]*>[:\s]+(?:nil pointer|wrong type|can't evaluate)"
    "|don't meet the specifications of the schema|requires kubeVersion"
)
CANNOT_POST_RENDER = "error merging manifests"
UNDECODABLE_METADATA = "into Go struct field ObjectMeta."
UNAVAILABLE = "currently unable to handle the request"
