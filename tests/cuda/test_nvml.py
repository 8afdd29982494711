"""The setters change a card for everyone who shares it, so no test calls them."""

import os
import shutil
import subprocess

import pytest

import baracuda as bc
from baracuda._cli import top
from baracuda._cli.main import main
from baracuda.cuda import nvml
from baracuda.errors import ArgumentError, ArgumentTypeError, ClosedError, UnavailableError


@pytest.fixture
def monitor():
    pytest.importorskip("pynvml")
    return nvml.Monitor()


def reading(method):
    try:
        return method()
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.mark.skipif(bc.cuda.device_count() > 0, reason="there is a GPU")
def test_with_no_driver_the_error_says_what_is_needed(capsys):
    for call in (nvml.Monitor, nvml.Monitor.all, nvml.driver_version):
        with pytest.raises(UnavailableError, match=r"monitoring needs"):
            call()
    assert main(["top"]) == 1
    assert "monitoring needs" in capsys.readouterr().err


def test_top_refuses_bad_numbers(capsys):
    for option in ("--interval=0", "--interval=nan", "--count=-1", "--count=1.5"):
        with pytest.raises(SystemExit):
            main(["top", option])
        assert "invalid positive" in capsys.readouterr().err


def test_a_processs_name_cannot_drive_the_terminal():
    assert top.process_line(nvml.Process(7, "a\x1b[2J\nb", None, False)).endswith("a?[2J?b")


def test_constants_match_the_binding():
    pynvml = pytest.importorskip("pynvml")
    assert (nvml._SM_CLOCK, nvml._MEMORY_CLOCK) == (pynvml.NVML_CLOCK_SM, pynvml.NVML_CLOCK_MEM)
    events = ["SingleBitEccError", "DoubleBitEccError", "PState", "XidCriticalError", "Clock"]
    assert list(nvml._EVENTS.values()) == [getattr(pynvml, f"nvmlEventType{name}") for name in events]
    reasons = "GpuIdle ApplicationsClocksSetting SwPowerCap HwSlowdown SyncBoost SwThermalSlowdown HwThermalSlowdown"
    names = [*reasons.split(), "HwPowerBrakeSlowdown", "DisplayClockSetting"]
    assert list(nvml._REASONS.values()) == [getattr(pynvml, f"nvmlClocksEventReason{name}") for name in names]


@pytest.mark.gpu
def test_a_monitor_is_of_cudas_device(monitor):
    assert monitor.name == bc.cuda.Device().name
    assert monitor.uuid in [each.uuid for each in nvml.Monitor.all()]
    assert nvml.Monitor.wrap(monitor.raw).index == monitor.index
    with pytest.raises(ArgumentTypeError):
        nvml.Monitor.wrap(12345)


@pytest.mark.gpu
def test_readings_agree_with_nvidia_smi(monitor):
    if shutil.which("nvidia-smi") is None:
        pytest.skip("there is no nvidia-smi")
    fields = "driver_version,memory.total,enforced.power.limit,clocks.max.sm,clocks.max.memory,pcie.link.width.current"
    command = [
        "nvidia-smi",
        f"--id={monitor.uuid}",
        f"--query-gpu={fields},temperature.gpu",
        "--format=csv,noheader,nounits",
    ]
    version, *numbers = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split(", ")
    *fixed, heat = map(float, numbers)
    clocks, power = monitor.clocks(), reading(monitor.power)
    assert version == nvml.driver_version()
    ours = [monitor.memory().total / 2**20, power.limit, clocks.max_sm, clocks.max_memory, monitor.pcie().width]
    assert ours == pytest.approx(fixed, abs=1)
    assert monitor.temperature().gpu == pytest.approx(heat, abs=15)
    assert 0 < power.watts < 2 * power.limit
    assert 0 < clocks.sm <= clocks.max_sm
    assert all(0 <= share <= 100 for share in monitor.utilization())


@pytest.mark.gpu
def test_this_process_and_its_memory_are_seen(monitor):
    x = bc.ones(1 << 28, "u1", device="cuda")
    assert int(x.max()) == 1 and x.__cuda_array_interface__
    assert monitor.memory().used >= x.nbytes
    ours = [each for each in monitor.processes() if each.pid == os.getpid()]
    if not ours:
        pytest.skip("NVML does not use this container's process ids")
    assert ours[0].memory >= x.nbytes
    assert "python" in ours[0].name


@pytest.mark.gpu
def test_ecc_and_links(monitor):
    ecc = reading(monitor.ecc)
    assert not ecc.enabled or ecc.lifetime_corrected >= ecc.corrected >= 0
    assert all(link.version > 0 for link in monitor.nvlinks() if link.active)


@pytest.mark.gpu
def test_a_wait_for_events_times_out(monitor):
    with reading(lambda: monitor.events("double_bit_ecc")) as events:
        assert events.raw
        assert events.wait(0) is events.wait(0.15) is None
        with pytest.raises(ArgumentError):
            events.wait(-1)
    with pytest.raises(ClosedError):
        events.wait(0)


@pytest.mark.gpu
def test_an_event_set_made_elsewhere(monitor):
    original = reading(lambda: monitor.events("double_bit_ecc"))
    wrapped = nvml.Events.wrap(original.raw, owner=original)
    nvml.Events.wrap(original.raw).close()
    original.close()
    assert wrapped.wait(0.01) is None
    with pytest.raises(ArgumentTypeError):
        nvml.Events.wrap(monitor.raw)


@pytest.mark.gpu
def test_top_shows_the_card(monitor, capsys):
    assert main(["top", "--count=2", "--interval=0.01"]) == 0
    shown = capsys.readouterr().out
    assert shown.count(monitor.name) >= 2
    assert all(word in shown for word in ("busy", "memory", "power", "clocks", "PCIe"))
