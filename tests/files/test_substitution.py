"""Compares the substitution with the real `flux`, which needs no cluster for that."""

import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from helmrunner.files import substitution
from helmrunner.formats import yaml
from helmrunner.sources.manifests import documents
from helmrunner.sources.manifests.errors import ManifestError

VARIABLES = {"a": "eu-west-1/Eu", "n": "2", "e": "", "u": "Grüße", "y": "yes", "l": "[1, b]"}
OPERATORS = [*"=:,^/#%-+", ":=", ":-", ":+", ":?", ",,", "^^", ",^", "//", "/#", "/%", "##", "%%"]
WORDS = [*"-*?[10/:$\\{u ", "eu", "Eu", "[a-f]", "[^e]", "-2", "$$", "\\/", "\\\\"]


def expression(chance, depth=0):
    def argument():
        if depth < 2 and chance.random() < 0.2:
            return expression(chance, depth + 1)
        return "".join(chance.choices(WORDS, k=chance.choice((1, 1, 1, 2, 0))))

    operator = chance.choice([*OPERATORS, "", ""])
    arguments = "" if operator[:1] in ",^" else argument()
    if operator[:1] == "/" or chance.random() < 0.2:
        arguments += {"/": "/", ":": ":"}.get(operator[:1], "") + argument()
    start = chance.choice(["${"] * 12 + ["$${", "$$${", "${#", "$"])
    return start + chance.choice([*"aaaaney1", "unset"]) + operator + arguments + "}"


def as_flux(fill):
    """Flux gives a variable without a value the empty text."""
    unfilled = []
    fill(VARIABLES, unfilled)
    result = fill(dict.fromkeys((each[2:-1] for each in unfilled), "") | VARIABLES, still := [])
    assert not still
    return result


def filled_text(text):
    try:
        return as_flux(lambda *given: substitution.fill(text, *given, as_flux=True))
    except ManifestError:
        return None


def run_flux(tools, *arguments, text=""):
    environment = {**VARIABLES, "KUBECONFIG": "/dev/null"}
    command = [tools / "flux", *arguments]
    result = subprocess.run(command, input=text, env=environment, capture_output=True, text=True)
    return None if result.returncode else result.stdout


def document(data):
    body = {"apiVersion": "v1", "data": data, "kind": "Sample", "metadata": {"name": "web"}}
    return documents.parse(json.dumps(body), "web.json")[0]


def test_text_is_filled_as_by_flux(tools):
    chance = random.Random(14)
    cases = [expression(chance) for _ in range(3000)]
    cases += ["${u^^} ${#u} ${u:2:2} ${u%e} $a pa$$ $", "${a//${e}/.}"]
    ours = {case: filled for case in cases if (filled := filled_text(case)) is not None}
    assert len(ours) > 1000
    theirs = run_flux(tools, "envsubst", text="\n".join(ours)).splitlines()
    assert ours == dict(zip(ours, theirs, strict=True))


def test_what_flux_rejects_is_an_error_only_as_flux(tools):
    lenient = {
        "${{ a }} ${a.b} ${": "${{ a }} ${a.b} ${",
        "${unset-x}": "x",
        "${a/west}": "eu--1/Eu",
        "${a#}": "eu-west-1/Eu",
        "${a/-${n}/x}": "eu-west-1/Eu",
        "${a:3:-1}": "${a:3:-1}",
    }
    with ThreadPoolExecutor(2) as pool:
        assert not any(pool.map(lambda text: run_flux(tools, "envsubst", text=text), lenient))
    for text, expected in lenient.items():
        assert filled_text(text) is None
        assert substitution.fill(text, VARIABLES, []) == expected


def test_an_object_is_quoted_and_folded_as_by_flux(tools, tmp_path):
    texts = ["${n}", "${y}", "${l}", "${e}", "${unset}", "${n}.10", " ${n}", "'${n}'", '"${n}"']
    texts += ["${unset:=010}", '${unset:="1"}', "${unset:=a: b}", "${n}\n", "${a}\t${a//-/+}"]
    texts += ["$${a} $$", "${unset:=" + "a word " * 20 + "}.", "x" * 80 + " ${a/u-/a b}"]
    texts += ["x" * 80 + "${unset:=it's}${a/ /}", "x" * 80 + "${a/e/ }" + "${e:=1 }", "${n}: x"]
    texts += ["${unset:=123456789012345678}"]
    given = document({"${a}": 2**62 + 1, "texts": texts})
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "web.yaml").write_text(yaml.dump(given.body))
    spec = {"sourceRef": {"kind": "GitRepository", "name": "main"}}
    kustomization = {
        "apiVersion": "kustomize.toolkit.fluxcd.io/v1",
        "kind": "Kustomization",
        "metadata": {"name": "app", "namespace": "flux-system"},
        "spec": spec | {"postBuild": {"substitute": VARIABLES}},
    }
    (tmp_path / "app.yaml").write_text(yaml.dump(kustomization))
    paths = ["--path", tmp_path / "app", "--kustomization-file", tmp_path / "app.yaml"]
    built = run_flux(tools, "build", "kustomization", "app", "--dry-run", *paths)

    assert substitution.substitute(given, VARIABLES, as_flux=True)[1] == ["${unset}"]
    filled, _ = substitution.substitute(given, VARIABLES | {"unset": ""}, as_flux=True)
    assert filled.body["data"] == yaml.load(built)["data"]


def test_an_expression_stays_whole_while_one_of_its_variables_has_no_value():
    text, unfilled = "${a/${b}/${c}} ${d:1} ${n:=${unused}} ${e:=-${f}}", []
    filled = substitution.fill(text, VARIABLES, unfilled, as_flux=True)
    assert filled == "${a/${b}/${c}} ${d:1} 2 -${f}"
    assert unfilled == ["${b}", "${c}", "${d}", "${f}"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("${hunter2.x}", r"^web\.json:1: Sample 'web': data\.script: Flux cannot substitute"),
        ("${a:=" * 200, "nested more than 100 deep"),
        ("${a//-/" + "${a//-/${big}}" + "}", "larger than 32 MiB"),
    ],
    ids=["malformed", "deep", "large"],
)
def test_an_error_names_the_place_and_quotes_nothing(text, message):
    variables = {"a": "-" * 1000, "big": "x" * 1000}
    with pytest.raises(ManifestError, match=message) as raised:
        substitution.substitute(document({"script": text}), variables, as_flux=True)
    assert "hunter2" not in str(raised.value)
