"""What the wheel holds, and what it asks of a machine. `./dev test --wheel` runs this."""

import os
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

import tombola

ROOT = Path(__file__).parents[2]
WHEEL = Path(os.environ["TOMBOLA_WHEEL"])
MODULE = tombola._core.__file__
PLATFORM = "manylinux_2_17_x86_64"
NOTICES = {
    "actor-framework": "Dominik Charousset",
    "boost": "Boost Software License",
    "cccl": "NVIDIA",
    "cuda-runtime": "NVIDIA",
    "fmtlib": "Victor Zverovich",
    "highway": "Apache License",
    "libstdc++": "GCC RUNTIME LIBRARY EXCEPTION",
    "nanobind": "Wenzel Jakob",
    "nlohmann-json": "Niels Lohmann",
    "nvtx": "NVIDIA",
    "robin-map": "Thibaut Goetghebuer-Planchon",
    "spdlog": "Gabi Melman",
}


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def files():
    with zipfile.ZipFile(WHEEL) as wheel:
        return {name: wheel.read(name) for name in wheel.namelist() if not name.endswith("/")}


def test_the_installed_module_is_the_wheels(files):
    assert Path(MODULE).read_bytes() == files["tombola/_core.abi3.so"]


def test_it_is_the_only_wheel_and_has_its_tags():
    assert list(WHEEL.parent.iterdir()) == [WHEEL]
    name, version, python, abi, platforms = WHEEL.stem.split("-")
    assert (name, version, python, abi) == ("tombola", tombola.__version__, "cp312", "abi3")
    assert PLATFORM in platforms.split(".")


def test_auditwheel_agrees_with_the_platform_tag():
    verdict = " ".join(run("auditwheel", "show", WHEEL).split())
    assert f'consistent with the following platform tag: "{PLATFORM}"' in verdict


def test_it_uses_only_the_stable_abi():
    run("abi3audit", "--strict", WHEEL)


def test_it_holds_the_whole_package_and_one_binary(files):
    package = (ROOT / "python/tombola").rglob("*")
    sources = {
        str(path.relative_to(ROOT / "python"))
        for path in package
        if path.is_file() and path.suffix != ".pyc"
    }
    held = {name for name in files if ".dist-info/" not in name}
    assert held == sources | {"tombola/_core.abi3.so"}


def test_it_loads_only_glibc_and_libgcc():
    dynamic = run("readelf", "--dynamic", MODULE)
    needed = set(re.findall(r"\(NEEDED\).*\[(.+?)\.so", dynamic))
    assert "libc" in needed
    assert needed <= {"ld-linux-x86-64", "libc", "libdl", "libgcc_s", "libm", "libpthread", "librt"}
    assert not re.search("RPATH|RUNPATH", dynamic)


def test_every_import_is_pythons_or_has_a_version():
    """The linker lets a module call what the old glibc lacks, and auditwheel does not see that."""
    imports = re.findall(r" U (\S+)", run("nm", "--dynamic", MODULE))
    assert "PyErr_CheckSignals" in imports
    assert [name for name in imports if not re.match(r"_?Py|.*@", name)] == []


def test_it_exports_only_its_entry_point():
    assert run("nm", "--dynamic", "--defined-only", MODULE).split()[2::3] == ["PyInit__core"]


def test_each_library_inside_has_its_notice(files):
    texts = {}
    for name, content in files.items():
        if found := re.search(r"\.dist-info/licenses/([^/]+)", name):
            texts[found[1]] = texts.get(found[1], "") + content.decode(errors="replace")
    assert texts.keys() == NOTICES.keys()
    assert [library for library, words in NOTICES.items() if words not in texts[library]] == []


@pytest.mark.parametrize(("listing", "left_out"), [("elf", "virtual"), ("ptx", "real")])
def test_every_kernel_file_has_code_for_the_wanted_architectures(listing, left_out):
    entries = os.environ["TOMBOLA_WHEEL_ARCHITECTURES"].split(";")
    wanted = [entry.partition("-")[0] for entry in entries if not entry.endswith(left_out)]
    found = re.findall(r"\.sm_(\w+)\.", run("cuobjdump", f"--list-{listing}", MODULE))
    assert sorted(found) == sorted(wanted * len(list(ROOT.glob("kernels/cuda/*.cu"))))
