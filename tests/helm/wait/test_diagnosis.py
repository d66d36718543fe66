from helmrunner.helm.wait import diagnosis
from helmrunner.helm.wait.diagnosis import Diagnoser, Diagnosis
from helmrunner.masking.masker import MASK, Masker
from helmrunner.release.health import Health, Status
from helmrunner.release.objects.manifest import ObjectId

SECRET = "correct horse\nbattery staple"


def jobs(count):
    ids = [ObjectId("batch", "v1", "Job", "apps", f"job-{n:02}") for n in range(count)]
    return dict.fromkeys(ids, Health(Status.IN_PROGRESS, "it runs"))


def mask(text, _):
    return Masker.given([SECRET]).field(text)


async def test_a_secret_is_masked_before_its_line_is_cut_or_joined():
    async def examine(_, *, with_log):
        padding = "x" * (diagnosis.MAX_LOG_LINE_CHARACTERS - 12)
        return Diagnosis(reason=SECRET, warning="y" * 488 + SECRET, log=padding + SECRET)

    cause = await Diagnoser(examine).of_failure("late", jobs(1), mask)
    assert cause.count(MASK) == 3
    assert "corr" not in cause


async def test_many_objects_cost_few_examinations_and_failed_ones_come_first():
    examined = []

    async def examine(id_, *, with_log):
        examined.append(id_.name)
        return Diagnosis(reason="why")

    awaited = jobs(30)
    awaited[list(awaited)[-1]] = Health(Status.FAILED)
    asking = Diagnoser(examine)
    await asking.preserve(awaited)
    lines = (await asking.of_failure("late", awaited, mask)).splitlines()
    assert examined == ["job-29", "job-00", "job-01", "job-02", "job-03"]
    assert lines[:2] == ["late", "Job/apps/job-29: why"]
    assert lines[-2:] == ["Job/apps/job-18: it runs", "and 10 more"]


async def test_an_examination_that_breaks_leaves_the_cause():
    async def examine(_, *, with_log):
        raise KeyError("status")

    cause = await Diagnoser(examine).of_failure("late", jobs(1), mask)
    assert cause == "late\nJob/apps/job-00: it runs"
