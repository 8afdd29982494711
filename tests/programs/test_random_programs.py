"""Random programs give NumPy's results, and the same bits fused as unfused.

``BARACUDA_TEST_SCALE=20`` runs twenty times as many, from a seed that depends on the number. See also ``fuzz.py``.
"""

import os

import hypothesis
import pytest
from hypothesis import strategies

import baracuda as bc
from baracuda._array import elementwise
from tests.programs import fuzz
from tests.programs.formulas import wrong_formulas
from tests.programs.generator import Program, generate
from tests.programs.harness import Strain, find_fault, report, shrink

SCALE = int(os.environ.get("BARACUDA_TEST_SCALE", "1"))

exactness = pytest.mark.parametrize("exact", [True, False], ids=["whole", "fractions"])
pending = pytest.mark.parametrize("parking", [False, True], ids=["usual", "parking"])


def check_programs(device, exact, parking, examples, statements, large=False):
    # One seed for each statement lets Hypothesis shrink a program by dropping statements.
    seeds = strategies.lists(strategies.integers(0, 2**32), min_size=statements // 2, max_size=statements, unique=True)

    @hypothesis.seed(f"{SCALE} {exact} {parking}")
    @hypothesis.settings(
        max_examples=examples * SCALE,
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        # Where every attempt compiles, shrinking would take hours. ``fuzz.py`` shrinks within a time limit.
        phases=["generate", "shrink"] if device == "cpu" else ["generate"],
    )
    @hypothesis.given(seeds)
    def check(seeds):
        # Hypothesis starts every test from the same simplest list.
        program = generate(
            [seed + 2**33 * (2 * exact + parking) for seed in seeds], exact, large, libraries=device != "emulated"
        )
        if fault := find_fault(program, device, Strain(parking)):
            pytest.fail(report(program, fault, device, Strain(parking)), pytrace=False)

    check()


@exactness
@pending
def test_programs(device, exact, parking):
    check_programs(device, exact, parking, examples=15 if device == "cpu" else 2, statements=24)


@exactness
def test_compiled_programs(compiled_device, exact):
    if compiled_device.startswith("cuda"):
        check_programs(compiled_device, exact, parking=exact, examples=3, statements=16, large=True)
    else:
        # The unfused run compiles a kernel for every operation.
        check_programs(compiled_device, exact, parking=exact, examples=1, statements=8)


@pytest.mark.parametrize("name", ["planned", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_formulas(name):
    assert not [wrong for seed in range(3 * SCALE) for wrong in wrong_formulas(seed, name)]


def test_planned_programs(planned_device, capsys):
    failed = fuzz.main([planned_device, str(1000 * SCALE), str(25 * SCALE), "--failures", "1"])
    assert not failed, capsys.readouterr().out


def test_a_wrong_result_is_found_shrunk_and_printed_as_a_script(monkeypatch, capsys):
    monkeypatch.setattr("baracuda._array.primitives.roll", lambda array, shifts: elementwise.copy(array))
    assert fuzz.main(["cpu", "0", "100", "--failures", "1", "--exact", "--no-parking"]) == 1
    script = capsys.readouterr().out
    assert "but NumPy gives" in script
    exec(script, {})
    assert capsys.readouterr().out

    program = Program(("a = xp.arange(3)", "b = a + 1", "read(b)", "read(xp.roll(a, 1, 0))"), exact=True)
    assert shrink(program, lambda each: find_fault(each, "cpu")).statements == program.statements[::3]


@pytest.mark.parametrize(("module", "name"), [(bc, "sin"), (bc, "sum"), (bc.fft, "fft")])
def test_a_rounded_call_is_compared_with_numpy_though_no_read_shows_its_error(monkeypatch, module, name):
    right = getattr(module, name)
    monkeypatch.setattr(module, name, lambda x: right(x) * (1 + 1e-12))
    program = Program((f"xp{module.__name__.removeprefix('baracuda')}.{name}(xp.ones(3))",), exact=False)
    assert "but NumPy gives" in find_fault(program, "cpu")


def test_a_last_bit_that_fusion_changes_is_found(monkeypatch):
    def sin(x):
        return bc.nextafter(right(x), 2) if x._layout.engine.fusion else right(x)

    right = bc.sin
    monkeypatch.setattr(bc, "sin", sin)
    assert "but the unfused run gives" in find_fault(Program(("read(xp.sin(xp.ones(3)))",), exact=False), "cpu")


def test_an_exception_is_a_fault():
    program = Program(("read(xp.zeros(2, 'U1'))",), exact=True)
    assert "DTypeError" in find_fault(program, "cpu")
