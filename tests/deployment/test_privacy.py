"""A forgotten student leaves Redis and the services' memory, and no recovery brings them back."""

import os
import uuid

import pytest
from tests.services.deployment import Deployment
from tests.services.events import batch_of
from tests.services.processes import wait_until

from hedgerow.exams.stages import AnswerPool
from hedgerow.settings import Settings

LEARNERS = {"expert-pool": "answers", "aggregator": "exam-advice"}
COURSE = "algebra"


class Student:
    def __init__(self, school):
        self.school, self.name = school, f"pupil-{uuid.uuid4().hex}"
        rows = AnswerPool(Settings()).process(batch_of("answers", [self.event(question="q")])).rows
        self._marks = self.name.encode(), rows["owner"].to_numpy().tobytes()

    def event(self, **fields):
        return {"student": self.name, "course": COURSE, **fields}

    def send(self, **fields):
        """Gives the reply."""
        id = uuid.uuid4().hex
        self.school.send("answers", [self.event(id=id, **fields)], COURSE)
        replies = wait_until(
            lambda: [r for r in self.school.read("exam-forecasts") if r["id"] == id]
        )
        return replies[0]

    def study(self):
        events = [self.event(question=f"q{n % 5}", tags=["t"], correct=1) for n in range(20)]
        self.school.send("answers", events, COURSE)
        wait_until(lambda: self.stored_in() == set(LEARNERS.values()), 60, "the checkpoints")
        return self

    def stored_in(self):
        """The topics whose checkpoints hold the student's name, or the hash of it."""
        store = self.school.store
        return {
            key.decode().removeprefix(self.school.config.topic("")).partition(":")[0]
            for key in store.keys(self.school.config.topic("*"))
            for field, value in store.hgetall(key).items()
            if any(mark in field + value for mark in self._marks)
        }

    def is_a_stranger(self):
        ours, theirs = (
            each.send(question="q0", tags=["t"]) for each in (self, Student(self.school))
        )
        return ours["forecast"] == theirs["forecast"]


@pytest.fixture(scope="module")
def school(kafka, redis, tmp_path_factory):
    # These counts are experts that bear the student's name.
    folder = tmp_path_factory.mktemp("school")
    with Deployment(folder, kafka, redis, set="counts=student,tag", partitions=1) as deployment:
        yield deployment.serve(*LEARNERS)


def kill(school):
    for name in LEARNERS:
        school.services.pop(name).kill()


def check_forgotten(student):
    classmate = Student(student.school).study()
    assert not student.stored_in()
    assert student.is_a_stranger()
    assert not classmate.is_a_stranger()


def test_the_deletion_reaches_redis(school):
    student = Student(school).study()
    assert not student.is_a_stranger()
    student.send(kind="forget")
    check_forgotten(student)


def test_it_survives_a_kill_before_the_next_checkpoint(school):
    student = Student(school).study()
    school.stop()
    school.serve(*LEARNERS, checkpoint_seconds=3600)
    student.send(kind="forget")
    kill(school)
    assert student.stored_in() == set(LEARNERS.values())
    school.serve(*LEARNERS)
    check_forgotten(student)


def test_it_survives_a_rebuild_from_the_topics(school):
    student, classmate = Student(school).study(), Student(school).study()
    student.send(kind="forget")
    kill(school)
    school.store.flushall()
    school.serve(*LEARNERS)
    check_forgotten(student)
    assert classmate.stored_in() == set(LEARNERS.values())


def test_it_survives_restoring_an_earlier_snapshot(school, cli, tmp_path):
    student, variables = Student(school).study(), os.environ | school.environment
    assert cli("snapshot", tmp_path / "state.zip", env=variables).returncode == 0
    student.send(kind="forget")
    school.stop()
    assert cli("restore", tmp_path / "state.zip", env=variables).returncode == 0
    assert student.stored_in() == set(LEARNERS.values())
    school.serve(*LEARNERS)
    check_forgotten(student)


def test_no_student_is_named_in_logs_or_metrics(school):
    student = Student(school).study()
    faults = [{"correct": 7}, {"correct": student.name}, {"kind": student.name}, {"question": None}]
    events = [student.event(question="q", correct=1) | fault for fault in faults]
    school.send("answers", [*events, f'{{"student": "{student.name}'.encode()], COURSE)
    assert len(school.read("rejects", at_least=5)) == 5
    student.send(kind="chances", questions=["q0"])

    metrics = "".join(service.get("/metrics") for service in school.services.values())
    logs = "".join(file.read_text() for file in school.folder.glob("*.log"))
    assert f'stream="{COURSE}"' in metrics
    assert "reading from offset" in logs
    assert "pupil" not in metrics + logs
