from types import SimpleNamespace

from helmrunner.cli.output import counter


def test_only_a_long_run_says_how_far_it_has_come(monkeypatch, capsys):
    times = iter([0, 4, 5, 9, 11])
    monkeypatch.setattr(counter, "time", SimpleNamespace(monotonic=lambda: next(times)))
    monkeypatch.setattr(counter, "_LOG_SECONDS", 5)
    show = counter.Counter("Rendered", "releases")
    for done in (1, 2, 3, 4):
        show(done, 4)
    assert capsys.readouterr() == ("", "Rendered 2 of 4 releases\nRendered 4 of 4 releases\n")
