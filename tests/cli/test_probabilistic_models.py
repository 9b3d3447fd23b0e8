import pytest

from symml.cli import run


@pytest.fixture
def run_symml(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_symml(*args):
        assert not run([str(arg) for arg in args])
        return capsys.readouterr().out

    return run_symml


def test_learn_fits_network_to_observations(run_symml, examples):
    data_path = examples / "playtennis.kb"
    run_symml("learn", data_path, "--with", "network(naive)", "-o", "model.kb")
    assert "13 of 14" in run_symml("score", "model.kb", data_path)


def test_predict_outputs_one_row_per_token_for_hmm(run_symml, examples):
    run_symml("learn", examples / "tagged.tsv", "--with", "hmm", "-o", "model.kb")
    assert "1,dog,NOUN," in run_symml(
        "predict", "model.kb", examples / "tagged.tsv", "--format", "csv"
    )


def test_predict_outputs_one_row_per_sequence_for_hmm_classifier(run_symml, tmp_path):
    (tmp_path / "dna.csv").write_text("dna,kind\nACGCGT,a\nGCGGCC,a\nATTAAT,b\nTTAATA,b\n")
    run_symml("learn", "dna.csv", "--with", "hmm_classifier", "-o", "model.kb")
    rows = run_symml("predict", "model.kb", "dna.csv", "--format", "csv").splitlines()
    assert [row[:3] for row in rows[1:]] == ["1,a", "2,a", "3,b", "4,b"]
