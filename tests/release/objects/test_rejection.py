import pytest

from helmrunner.kube import errors
from helmrunner.release.objects import immutability, rejection

WEBHOOK = 'admission webhook "policy.example" denied the request: no'


def invalid(message, *, group="", field="spec", said="it is invalid"):
    cause = {"reason": "FieldValueInvalid", "field": field, "message": message}
    details = {"group": group, "causes": [cause]}
    return {"code": 422, "reason": "Invalid", "message": said, "details": details}


@pytest.mark.parametrize(
    ("status", "fields"),
    [
        (invalid("Invalid value: 1: field is immutable"), ("spec",)),
        (
            invalid("Forbidden: updates to parameters are forbidden.", group="storage.k8s.io"),
            ("spec",),
        ),
        (invalid('Invalid value: "immutable": must be a number'), ()),
        (invalid("field is immutable", said=WEBHOOK), ()),
        (invalid("field is immutable", group="gateway.networking.k8s.io"), ()),
        (invalid("") | {"details": {"causes": [{"message": "cannot be changed"}]}}, ()),
    ],
)
def test_only_the_servers_own_words_make_a_field_immutable(status, fields):
    assert immutability.fields_in(status) == fields


@pytest.mark.parametrize(
    ("code", "message", "transient"),
    [
        (429, "too many requests", True),
        (500, "etcdserver: request timed out", True),
        (500, 'Internal error occurred: failed calling webhook "a": denied the request', True),
        (500, "failed to create typed patch object: .spec.replicas: expected numeric", False),
        (429, WEBHOOK, False),
        (503, WEBHOOK, False),
    ],
)
def test_what_is_transient(code, message, transient):
    assert errors.from_status(code, {"message": message}).transient is transient


@pytest.mark.parametrize("code", [404, 409])
def test_a_webhook_says_nothing_about_what_exists(code):
    error = errors.from_status(code, {"message": WEBHOOK})
    assert not isinstance(error, errors.NotFound | errors.Conflict)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ('{"app":"web"}', '{"app":"web"}'),
        ('{"env":[' + '{"value":"a}: b"},' * 30 + "]}", "..."),
        ("core.PodTemplateSpec{" + "Name: x, " * 30 + "}", "..."),
        ('"' + 'a\\": ' * 60 + '"', "..."),
    ],
)
def test_a_long_value_is_left_out_whole(value, shown):
    said = rejection.message(invalid(f"Invalid value: {value}: field is immutable"))
    assert said == f"spec: Invalid value: {shown}: field is immutable"
