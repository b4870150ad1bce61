"""The packages of this build, unpacked somewhere else and used from there."""

import re
import shutil

import pytest
from command import BUILD, ROOT
from consumers import blue_case, check_classifies, check_cmake_consumer, run

C_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread)\.so\.\d|ld-linux.*")


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "-B", folder, "-G", "TGZ;DEB" if shutil.which("dpkg") else "TGZ", cwd=BUILD)
    return folder


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, packages):
    folder = tmp_path_factory.mktemp("unpacked")
    run("tar", "xf", *packages.glob("*.tar.gz"), "-C", folder, "--strip-components=1")
    return folder


@pytest.fixture(scope="module")
def lib(prefix):
    return next(prefix.rglob("libcnnrt.so")).parent


@pytest.mark.parametrize(("library", "option"), [("libcnnrt.so", "--dynamic"), ("libcnnrt.a", "--extern-only")])
def test_the_symbols_are_exactly_the_headers(prefix, lib, library, option):
    declared = re.findall(r"^CNNRT_API [^(]*?(\w+)\(", (prefix / "include/cnnrt.h").read_text(), re.MULTILINE)
    defined = re.findall(r"^\w+ \w (\S+)$", run("nm", "--defined-only", option, lib / library), re.MULTILINE)
    assert sorted(defined) == sorted(declared) and all(name.startswith("cnnrt_") for name in declared)


def test_the_library_is_small_and_needs_only_the_c_library(prefix, lib):
    assert (lib / "libcnnrt.so").stat().st_size < 25e6
    assert "[libcnnrt.so.0]" in run("readelf", "--dynamic", lib / "libcnnrt.so")
    for binary in (lib / "libcnnrt.so", prefix / "bin/infer"):
        needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "--dynamic", binary))
        assert needed and all(map(C_LIBRARY.fullmatch, needed)), needed


@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++11"])
def test_the_header_is_strict_c99_and_cpp(tmp_path, prefix, lib, compiler):
    (tmp_path / "use.c").write_text(
        "#include <cnnrt.h>\n"
        "cnnrt_options options = CNNRT_OPTIONS_INIT;\n"
        "cnnrt_preprocess preprocess = CNNRT_PREPROCESS_INIT;\n"
        "int main(void) { return !cnnrt_version(); }\n"
    )
    strict = ["-pedantic", "-Wall", "-Wextra", "-Werror"]
    run(*compiler.split(), *strict, f"-I{prefix}/include", "use.c", f"-L{lib}", "-lcnnrt", cwd=tmp_path)
    run(tmp_path / "a.out", LD_LIBRARY_PATH=lib)


def test_pkg_config(tmp_path, lib):
    shutil.copy(ROOT / "samples/embed.c", tmp_path)
    flags = run("pkg-config", "--static", "--cflags", "--libs", "cnnrt", PKG_CONFIG_PATH=lib / "pkgconfig")
    run("cc", "embed.c", *flags.replace("-lcnnrt", "-l:libcnnrt.a").split(), "-o", "static", cwd=tmp_path)
    check_classifies(tmp_path / "static", tmp_path)
    flags = run("pkg-config", "--cflags", "--libs", "cnnrt", PKG_CONFIG_PATH=lib / "pkgconfig")
    run("cc", "embed.c", *flags.split(), "-o", "shared", cwd=tmp_path)
    check_classifies(tmp_path / "shared", tmp_path, LD_LIBRARY_PATH=lib)


def test_find_package(tmp_path, prefix):
    check_cmake_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")


@pytest.mark.skipif(not shutil.which("dpkg"), reason="not a Debian system")
def test_the_deb_holds_a_working_infer(tmp_path, packages):
    (deb,) = packages.glob("*.deb")
    assert re.fullmatch(r"libc6 \(.*\)\n", run("dpkg-deb", "--field", deb, "Depends"))
    run("dpkg-deb", "--extract", deb, tmp_path)
    assert "class 2" in run(tmp_path / "usr/bin/infer", *blue_case(tmp_path), "--top", "1")
