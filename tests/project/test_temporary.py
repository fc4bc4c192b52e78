import subprocess
import sys

from featurenet_dist.temporary import remove_abandoned, temporary_folder

HOLDER = """
import sys
from featurenet_dist.temporary import temporary_folder
with temporary_folder(sys.argv[1]) as folder:
    (folder / "copy").write_text("data")
    print(folder, flush=True)
    sys.stdin.read()
"""


def test_a_folder_lasts_as_long_as_its_block(tmp_path):
    with temporary_folder(tmp_path) as outer:
        with temporary_folder(tmp_path) as inner:
            assert inner != outer and not list(inner.iterdir())
        assert outer.is_dir() and not inner.exists()
    assert not list(tmp_path.iterdir())


def test_the_next_job_removes_only_what_a_killed_job_left(tmp_path):
    (theirs := tmp_path / "featurenet-results" / "contents").mkdir(parents=True)
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        remove_abandoned(tmp_path)
        assert list(tmp_path.rglob("copy"))
        job.kill()
    assert list(tmp_path.rglob("copy"))
    with temporary_folder(tmp_path):
        assert not list(tmp_path.rglob("copy"))
    assert list(tmp_path.iterdir()) == [theirs.parent]
