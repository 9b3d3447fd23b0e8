import pytest

from symml.errors import LanguageError
from symml.logic.facts import iter_ground_facts
from symml.logic.program import FactFile
from symml.logic.sources import read_program


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "kb" / "sub").mkdir(parents=True)
    (tmp_path / "outside.kb").write_text("far.")
    return tmp_path / "kb"


def test_read_program_includes_each_file_once(directory):
    (directory / "a.kb").write_text('a. include "sub/b.kb". include "sub/b.kb".')
    (directory / "sub" / "b.kb").write_text('b. include "../a.kb". facts e from "e.csv".')
    (directory / "sub" / "e.csv").touch()
    program = read_program(directory / "a.kb")
    assert [atom.name for atom in iter_ground_facts(program)] == ["a", "b"]
    assert program.find(FactFile)[0].location == str((directory / "sub" / "e.csv").resolve())


@pytest.mark.parametrize("statement", ["include", "facts e from"])
@pytest.mark.parametrize("path", ["../outside.kb", "link.kb"])
def test_read_program_rejects_paths_outside_allowed_directories(directory, statement, path):
    (directory / "link.kb").symlink_to(directory.parent / "outside.kb")
    (directory / "a.kb").write_text(f'{statement} "{path}".')
    with pytest.raises(LanguageError, match="outside the knowledge base's directory"):
        read_program(directory / "a.kb")
    assert read_program(directory / "a.kb", allow=[directory.parent]).statements


def test_missing_include_suggests_similar_file(directory):
    (directory / "people.kb").touch()
    (directory / "a.kb").write_text('\ninclude "peple.kb".')
    with pytest.raises(LanguageError, match=r"(?s)a.kb:2:9.*did you mean people.kb"):
        read_program(directory / "a.kb")


@pytest.mark.parametrize("path", ["sub/b", "./sub/b", "sub/../sub/b", "sub/b.pl"])
def test_consult_adds_default_extension(directory, path):
    (directory / "a.pl").write_text(f":- consult('{path}').")
    (directory / "sub" / "b.pl").write_text("b.")
    assert [atom.name for atom in iter_ground_facts(read_program(directory / "a.pl"))] == ["b"]
