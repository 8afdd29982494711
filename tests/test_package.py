import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import baracuda

ROOT = Path(__file__).parent.parent


def python(*arguments, folder=ROOT):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    pytest.importorskip("hatchling")
    folder = tmp_path_factory.mktemp("dist")
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", folder)
    (path,) = folder.glob("*.whl")
    with zipfile.ZipFile(path) as archive:
        yield archive


def test_importing_loads_no_cuda_module():
    loaded = python("-c", "import sys, baracuda; print(*sys.modules)").split()
    assert "baracuda" in loaded
    assert not [
        name for name in loaded if name.startswith(("cuda.bindings.driver", "cuda.pathfinder", "baracuda.bindings"))
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's map of its memory")
def test_importing_loads_no_cuda_library():
    mapped = python("-c", "import baracuda; print(open('/proc/self/maps').read())")
    assert "numpy" in mapped
    assert not [name for name in ("libcuda", "libnvrtc", "libcublas") if name in mapped]


def test_the_wheel_holds_only_the_package_with_the_kernels_inside(wheel):
    names = set(wheel.namelist())
    metadata = f"baracuda-{baracuda.__version__}.dist-info"
    assert {name.partition("/")[0] for name in names} == {"baracuda", metadata}
    kernels = ROOT / "kernels"
    sources = [path.relative_to(kernels).as_posix() for path in kernels.rglob("*") if path.is_file()]
    assert {f"baracuda/_kernels/{name}" for name in sources} <= names
    assert {"baracuda/py.typed", f"{metadata}/licenses/LICENSE-MIT", f"{metadata}/licenses/LICENSE-APACHE"} <= names
    assert b"baracuda = baracuda._cli.main:main" in wheel.read(f"{metadata}/entry_points.txt")


def test_the_unpacked_wheel_computes_and_finds_its_own_kernels(wheel, tmp_path):
    wheel.extractall(tmp_path)
    program = "import baracuda as bc, baracuda.config; print(int(bc.arange(5).sum()), baracuda.config.kernels_dir())"
    total, kernels = python("-c", program, folder=tmp_path).strip().split(maxsplit=1)
    assert total == "10"
    assert Path(kernels).samefile(tmp_path / "baracuda" / "_kernels")


def test_a_search_of_every_module_for_a_name_is_not_an_error():
    """Pickle makes one for a ufunc that does not know its module, as SciPy's do not."""
    ours = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == "baracuda"]
    assert not [module for module in ours if hasattr(module, "no_such_ufunc")]
