"""The checkout that is being tested: its folder, its released commits, and what it may lack."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]
RELEASES = FIRST, SECOND = "242891c", "c4d65b9"
FULL_SIZE = bool(os.environ.get("LOADER_TEST_FULL_SIZE"))  # Read before a shell clears LOADER_*.


def lacking(problem):
    """Skips the test. In CI it fails instead, so that no test is left out unnoticed."""
    if os.environ.get("CI") == "true":
        pytest.fail(problem, pytrace=False)
    pytest.skip(problem)


def unpack_commit(commit, folder, *paths):
    archive = subprocess.run(["git", "archive", commit, *paths], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        lacking(f"the repository's history lacks the release {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
