import shutil

import pytest

from tests.batch.night import JOBS, contents, run_alone, write_inputs, write_jobs


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_inputs(folder)
    write_jobs(folder, JOBS)
    return folder


@pytest.fixture(scope="session")
def plain_run(inputs, tmp_path_factory):
    """The files and the summaries that the jobs give as separate commands."""
    folder = shutil.copytree(inputs, tmp_path_factory.mktemp("plain"), dirs_exist_ok=True)
    summaries = [run_alone(folder, line) for line in JOBS]
    return contents(folder / "out"), summaries


@pytest.fixture
def night(inputs, tmp_path):
    """The test's own folder, with the inputs and the list of jobs."""
    return shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def batch(cli):
    def run(*flags, **keywords):
        return cli("batch", "jobs.txt", "--json", "--device", "cpu", *flags, **keywords)

    return run
