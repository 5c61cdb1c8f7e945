import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from neuroevo.errors import UserError
from neuroevo.kernels.cache import cached
from neuroevo.kernels.compiler import find_compiler


@pytest.fixture
def builds(tmp_path, monkeypatch):
    monkeypatch.setenv("NEUROEVO_CACHE", str(tmp_path / "cache"))
    return []


def fetch(builds, source="source", toolchain=("compiler",)):
    def build():
        builds.append(source)
        time.sleep(0.05)
        return b"machine code"

    return cached("kernel", ".so", source, toolchain, build)


def test_concurrent_callers_build_once(builds):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: fetch(builds).read_bytes(), range(4))) == {b"machine code"}
    assert len(builds) == 1


def test_source_and_toolchain_decide_the_entry(builds):
    usual = fetch(builds)
    assert fetch(builds) == usual
    assert len({usual, fetch(builds, "other"), fetch(builds, toolchain=["newer"])}) == 3


def test_an_unusable_cache_folder_is_refused_with_the_remedy(builds, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    with pytest.raises(UserError, match="set NEUROEVO_CACHE"):
        fetch(builds)


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(UserError, match="no-such-compiler"):
        find_compiler()
