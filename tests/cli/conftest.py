import pytest

from featurenet_dist.cli.main import main


@pytest.fixture
def featurenet(tmp_path, monkeypatch, capsys, write_digits):
    monkeypatch.chdir(tmp_path)
    write_digits(tmp_path / "digits.csv")

    def run(line, status=0):
        assert main(line.split()) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run
