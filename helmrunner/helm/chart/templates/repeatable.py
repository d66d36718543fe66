"""Rewrites a template so that the same values always give the same text."""

import re

from helmrunner.helm.chart.templates import syntax

_RANDOM = ("randAlpha", "randAlphaNum", "randAscii", "randBytes", "randNumeric", "shuffle")
_SALTED = ("bcrypt", "htpasswd", "encryptAES", "genPrivateKey", "ago")
CERTIFICATES = (
    *("genCA", "genCAWithKey", "genSelfSignedCert", "genSelfSignedCertWithKey"),
    *("genSignedCert", "genSignedCertWithKey", "buildCustomCert"),
)
_REPLACEMENTS = {
    # These keep their arguments, so that a value which is hashed still shows.
    **dict.fromkeys((*_RANDOM, *_SALTED), 'print "x"'),
    **dict.fromkeys(CERTIFICATES, 'dict "Cert" "cert" "Key" "key" "of"'),
    "randInt": "min",
    "uuidv4": '(print "00000000-0000-4000-8000-000000000000")',
    "now": '(toDate "2006-01-02" "2020-01-01")',
    # A chart's own checks would refuse most made-up values.
    "fail": 'and ""',
    "required": 'and "x"',
}
_AFFECTED = re.compile(rf"\b(?:keys|{'|'.join(_REPLACEMENTS)})\b")


def rewritten(text: str) -> str:
    """The template without random values, the clock, Go's order of keys and its checks."""
    parts, done = [], 0
    for action in syntax.actions(text):
        if action[1] and _AFFECTED.search(action[1]):
            parts += [text[done : action.start(1)], _action(action[1])]
            done = action.end(1)
    return "".join([*parts, text[done:]])


def _action(content: str) -> str:
    lists_keys = [False]  # For each open parenthesis: whether its current command is `keys`.

    def replacement(match: re.Match[str]) -> str:
        token = match[0]
        if token == "(":
            lists_keys.append(False)
        elif token == "keys":
            lists_keys[-1] = True
        elif token[0] in "|)":
            sort, lists_keys[-1] = lists_keys[-1], False
            if token != "|" and len(lists_keys) > 1:
                lists_keys.pop()
            return " | sortAlpha " * sort + token
        return _REPLACEMENTS.get(token, token)

    return syntax.TOKEN.sub(replacement, content) + " | sortAlpha " * lists_keys[-1]
