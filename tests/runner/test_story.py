"""The order of a report, what folds under what, and the story of a blow-up."""

import pytest

from tests.runner.support import faults, needs_hooks, report_of

pytestmark = needs_hooks


def test_what_spread_comes_before_what_was_absorbed():
    summary = report_of("""
        import numpy as np
        def exponentials(z): return np.exp(z)
        e = exponentials(np.array([800.0, 0]))
        p = 1 / (1 + e)
        best = np.argmax(np.zeros(2) / 0)
        loss = np.log(p).mean()
        print(loss)
    """)
    assert [op for *_, op in faults(summary.errors)] == ["log", "divide", "exp"]
    assert [each["absorbed"] for each in summary.to_dict()["faults"]] == [False, True, True]


def test_consequences_fold_under_their_cause_and_the_json_keeps_them():
    summary = report_of("""
        import numpy as np
        a = np.log(np.zeros(2))
        other = np.sqrt(-np.ones(2))
        b = a - a
        b.astype(int)
    """)
    found = [(f["op"], f["follows"] and f["follows"]["index"]) for f in summary.to_dict()["faults"]]
    assert found == [("log", None), ("subtract", 0), ("cast", 1), ("sqrt", None)]
    assert "2 more faults followed from it" in summary.text()
    assert summary.text().count('File "program') == 2


def test_of_two_infs_the_cause_is_the_one_in_the_same_elements():
    summary = report_of("""
        import numpy as np
        a = np.exp(np.array([1000.0]))
        b = np.array([np.inf, 1, 2])
        c = b - b
    """)
    found = {fault["op"]: fault["follows"] for fault in summary.to_dict()["faults"]}
    assert found == {"exp": None, "subtract": {"in": "notes", "index": 0}}


@pytest.mark.parametrize(
    ("origin", "consequence", "reason"),
    [
        ("np.loadtxt(io.StringIO('1 inf'))", "x - x", "arrived"),
        ("np.array([200], 'i2') ** 2", "np.sqrt(x)", "wraparound"),
    ],
)
def test_a_note_leads_the_fault_that_it_caused(origin, consequence, reason):
    summary = report_of(f"import io, numpy as np\nx = {origin}\ny = {consequence}")
    assert summary.text().splitlines()[2].startswith(reason) and summary.has_failed()
    assert summary.to_dict()["faults"][0]["follows"] == {"in": "notes", "index": 0}


BLOW_UP = """
    import numpy as np
    class Field:
        def __init__(self): self.u, self.steady = np.ones(8), np.ones(8)
        def advance(self):
            change = self.u * 2 * self.steady
            self.u = self.u + change
            return np.sqrt((self.u * self.u).sum()) / self.u.sum()
    field, n, t = Field(), 0, 0.0
    {}
        ratio = field.advance()
        t += 0.5
        n += 1
"""


@pytest.mark.parametrize(
    ("loop", "name", "value"),
    [("for step in range(10, 900):", "step", 332), ("while n < 900:", "n", 322)],
)
def test_a_blow_up_is_one_story(loop, name, value):
    """Its field triples at each step, so the sum of the squares overflows in the 323rd."""
    summary = report_of(BLOW_UP.format(loop))
    report = summary.to_dict()
    assert len(summary.causes) == 1 and len(report["faults"]) > 3
    assert report["faults"][0]["loops"] == {name: value}
    growth = {each["name"]: each for each in report["growth"]}
    assert growth["self.u"]["factor"] == pytest.approx(3, rel=0.02) and "self.steady" not in growth
    assert (growth["self.u"]["counter"], growth["self.u"]["until"]) == (name, value)
    assert f"first when {name} = {value}" in summary.text() and summary.notes == []


def test_growth_is_dated_from_when_it_began():
    summary = report_of("""
        import numpy as np
        for trial in range(2):
            u = np.ones(4)
            for step in range(6000):
                u = u * (10 if trial and step > 4000 else 1)
    """)
    (growth,) = summary.to_dict()["growth"]
    assert (growth["counter"], growth["start"]) == ("step", 1) and 2000 < growth["since"] <= 4001
    assert summary.to_dict()["faults"][0]["loops"] == {"trial": 1, "step": 4309}


def test_a_fault_in_ordinary_numbers_is_no_part_of_a_blow_up():
    summary = report_of("""
        import numpy as np
        u = np.ones(2)
        for n in range(3000):
            u = u * 1.5
            w = np.log(np.full(1, 2900.5 - n))
    """)
    assert [cause.fault.op for cause in summary.causes] == ["multiply", "log"]


def test_faults_of_one_loop_stay_apart_if_nothing_grew():
    summary = report_of("""
        import numpy as np
        for n in range(99):
            a = np.ones(1) / (n - 50)
            b = np.sqrt(np.full(1, 70.0 - n))
    """)
    assert len(summary.causes) == 2 and summary.to_dict()["growth"] == []
