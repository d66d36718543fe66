from helmrunner.kube import errors
from helmrunner.masking import api_errors
from helmrunner.sources.errors import FAILED, SourceError

RIGHT = 'User "job" cannot get resource "secrets"'
MESSAGE = f'secrets "git" is forbidden: {RIGHT} in API group "" in the namespace "apps"'


def test_a_missing_right_is_found_through_the_errors_that_it_caused():
    error = SourceError(FAILED, f"cannot read Secret 'apps/git': {MESSAGE}")
    error.__cause__ = errors.Forbidden(403, {"message": MESSAGE})
    assert api_errors.missing_right(error, str(error)) == RIGHT


def test_an_error_that_only_quotes_a_403_names_no_missing_right():
    assert api_errors.missing_right(SourceError(FAILED, MESSAGE), MESSAGE) == ""
    assert api_errors.missing_right(None, MESSAGE) == ""


def test_a_403_for_another_reason_names_no_missing_right():
    error = errors.Forbidden(403, {"message": "exceeded quota: pods"})
    assert api_errors.missing_right(error, str(error)) == ""
