"""What cmake --install and CPack make."""

import shutil

import pytest
from checkout import BUILD, ESTIMATE, NATIVE, ROOT, output


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after installing, so that no path can have been written into it."""
    folder = tmp_path_factory.mktemp("installed")
    output("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def packed(generator, folder):
    output("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", folder)
    (package,) = folder.glob("racktwin*")
    return package


def answers_as_native(command):
    return output(command, *ESTIMATE, "--json") == output(NATIVE, *ESTIMATE, "--json")


def test_the_installed_command_answers(prefix):
    assert answers_as_native(prefix / "bin/racktwin")


def test_an_outside_project_links_the_library(prefix, tmp_path):
    project = shutil.copytree(ROOT / "examples/cmake", tmp_path / "project")
    output("cmake", "-S", project, "-B", project / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    output("cmake", "--build", project / "build")
    assert output(project / "build/estimate") == output(NATIVE, *ESTIMATE, "--json")


def test_the_headers_include_only_the_standard_library(prefix):
    lines = [line for header in prefix.glob("include/**/*.hpp") for line in header.read_text().splitlines()]
    included = {line.split()[1] for line in lines if line.startswith("#include")}
    assert "<vector>" in included
    assert [name for name in included if "." in name or "/" in name] == []


def test_the_library_exports_only_its_interface(prefix):
    symbols = output(
        "nm", "-DC", "--defined-only", "--just-symbols", next(prefix.glob("lib*/**/libracktwin.so"))
    )
    assert [name for name in symbols.splitlines() if not name.startswith("racktwin::v1::")] == [
        "racktwin_main"
    ]


def test_the_tarball_holds_the_libraries_that_it_needs(tmp_path):
    output("tar", "-xf", packed("TGZ", tmp_path / "made"), "-C", tmp_path)
    (command,) = tmp_path.glob("racktwin-*/bin/racktwin")
    assert answers_as_native(command)
    (pcre2,) = (line for line in output("ldd", command).splitlines() if "libpcre2" in line)
    assert str(tmp_path) in pcre2


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="only Debian and its kin make a .deb")
def test_the_deb_depends_on_no_dev_package(tmp_path):
    package = packed("DEB", tmp_path)
    depends = output("dpkg-deb", "--field", package, "Depends")
    assert "libpcre2" in depends
    assert "-dev" not in depends
    output("dpkg-deb", "--extract", package, tmp_path / "root")
    assert answers_as_native(tmp_path / "root/usr/bin/racktwin")
    assert (tmp_path / "root/usr/share/bash-completion/completions/racktwin").exists()
