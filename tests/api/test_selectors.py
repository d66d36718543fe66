import random

import pytest

from helmrunner.api.resources import CONFIG_MAP
from helmrunner.api.selectors import Selector
from helmrunner.kube import errors

LABELS = [{}, {"a": ""}, {"a": "1"}, {"a": "2", "x.io/b": "c"}, {"a": "v-1.x"}, {"x.io/b": "d"}]
VALID = [
    *("", "a", "!a", " ! a ", "a=1", "a==1", "a = 1", "a!=1", "a=", "a!=", "a=v-1.x", "a>1", "a<2"),
    *("a in (1,2)", "a in(1)", "a notin ( 1 , 2 )", "a in ()", "a in (1,)", "x.io/b,a in (1,2)"),
    *("a in (1,2),x.io/b notin (c,d)", "!x.io/b, a", "a=1,a=2"),
]
INVALID = ["a,", ",a", "=1", "a=1=2", "a in 1", "a in (1", "!a=1", "a b", "a>x", "a=-", "X/b", "é"]


async def test_selectors_mean_what_they_mean_to_the_api_server(kube, namespace):
    for number, labels in enumerate(LABELS):
        metadata = {"namespace": namespace, "name": f"n{number}", "labels": labels}
        await kube.create(CONFIG_MAP, {"metadata": metadata})
    for text in VALID:
        listed = await kube.list(
            CONFIG_MAP, namespace, labels=text, fields="metadata.name!=kube-root-ca.crt"
        )
        ours = [labels for labels in LABELS if Selector(text).matches(labels)]
        assert ours == [o["metadata"].get("labels", {}) for o in listed], text
    for text in INVALID:
        with pytest.raises(errors.ApiError):
            await kube.list(CONFIG_MAP, namespace, labels=text)
        with pytest.raises(ValueError, match="is not a label requirement"):
            Selector(text)


async def test_random_selectors_mean_what_they_mean_to_the_api_server(kube, namespace):
    for number, labels in enumerate(LABELS):
        metadata = {"namespace": namespace, "name": f"n{number}", "labels": labels}
        await kube.create(CONFIG_MAP, {"metadata": metadata})
    rng = random.Random(1)
    keys, values = ["a", "a", "x.io/b", "!a", "in", "-"], ["", "1", "2", "c", "v-1.x", "in", "_"]
    shapes = [
        "{}",
        "{}={}",
        "{}=={}",
        "{}!={}",
        "{}>{}",
        "{} < {}",
        "{} in ({},{})",
        "{} notin({})",
    ]
    matched = 0
    for _ in range(400):
        text = rng.choice([",", ",", " , ", " "]).join(
            rng.choice(shapes).format(rng.choice(keys), *rng.choices(values, k=2))
            for _ in range(rng.randint(1, 2))
        )
        try:
            listed = await kube.list(
                CONFIG_MAP, namespace, labels=text, fields="metadata.name!=kube-root-ca.crt"
            )
            theirs = [each["metadata"].get("labels", {}) for each in listed]
        except errors.ApiError:
            theirs = None
        try:
            ours = list(filter(Selector(text).matches, LABELS))
        except ValueError:
            ours = None
        assert ours == theirs, text
        matched += bool(theirs)
    assert matched > 50
