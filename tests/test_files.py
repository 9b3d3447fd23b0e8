import gzip
import io
import os
import stat
import sys
from pathlib import Path

import pytest

from symml import files
from symml.cli.output_paths import reject_input_overwrite
from symml.errors import DataError, LimitError

TEXTS = ["", "a", "é", "£", "°", "a,b\n1,½\n", "p(‘a’).", "€5 “q”", "x\n" * 5000 + "Größe"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_read_text_decodes_default_encodings(tmp_path, encoding):
    for text in TEXTS:
        (tmp_path / "f").write_bytes(text.encode(encoding))
        assert files.read_text(tmp_path / "f") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("block_bytes", [1, 7, 64])
def test_iter_text_blocks_yields_complete_lines(tmp_path, encoding, block_bytes):
    text = "上,Ċ,😊\n\u0a05x\n" * 20
    (tmp_path / "f").write_bytes(("\ufeff" + text).encode(encoding))
    with files.open_binary(tmp_path / "f") as stream:
        blocks = list(files.iter_text_blocks(stream, "f", block_bytes))
    assert "".join(blocks) == text
    assert (len(blocks) > 1) == (encoding == "utf-8")
    assert all(block.endswith("\n") for block in blocks)


def test_read_text_logs_note_only_for_windows_1252(tmp_path, caplog):
    for content, expects_note in [
        (b"plain", False),
        ("Москва".encode(), False),
        (b"\xcc\xee\xf1", True),
    ]:
        (tmp_path / "f").write_bytes(content)
        files.read_text(tmp_path / "f")
        assert ("is read as Windows-1252" in caplog.text) == expects_note


def test_read_text_error_names_unreadable_file(tmp_path):
    (tmp_path / "binary").write_bytes(b"\x81\x8d\xff")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(b"abc" * 100)[:-9])
    for name in ("binary", "cut.gz", "absent", "."):
        with pytest.raises(DataError, match=str(tmp_path)):
            files.read_text(tmp_path / name)


def test_read_text_decompresses_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress("é".encode()))))
    assert files.read_text(Path("-")) == "é"


def test_read_bytes_limits_decompressed_size(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_DECOMPRESSED_BYTES", 2**20)
    (tmp_path / "f.gz").write_bytes(gzip.compress(bytes(2**22)))
    with pytest.raises(LimitError, match="1 MB"):
        files.read_bytes(tmp_path / "f.gz")


def test_write_atomically_keeps_old_file_on_failure(tmp_path):
    path = tmp_path / "m.kb"
    files.write_text(path, "old")
    with pytest.raises(DataError, match="No space"), files.write_atomically(path) as temporary_path:
        temporary_path.write_text("half")
        raise OSError(28, "No space left on device")
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["m.kb"]


@pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")
def test_write_text_preserves_links_modes_and_pipes(tmp_path):
    real, link, pipe = tmp_path / "real", tmp_path / "link", tmp_path / "pipe"
    real.touch(0o600)
    link.symlink_to(real)
    files.write_text(link, "new")
    assert link.is_symlink() and real.read_text() == "new"
    assert stat.S_IMODE(real.stat().st_mode) == 0o600

    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    files.write_text(pipe, "piped")
    assert os.read(reader, 10) == b"piped" and pipe.is_fifo()
    os.close(reader)


def test_write_text_writes_dash_to_standard_output(capsys):
    files.write_text("-", "é")
    assert capsys.readouterr().out == "é"


def test_reject_input_overwrite_detects_hard_link(tmp_path):
    data = tmp_path / "d.csv"
    data.touch()
    os.link(data, tmp_path / "same.csv")
    reject_input_overwrite(tmp_path / "new.csv", [data, "-"])
    with pytest.raises(DataError, match="is an input"):
        reject_input_overwrite(tmp_path / "same.csv", ["-", data])
