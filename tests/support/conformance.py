"""The conformance data that may lie beside the repository. Its URLs are never requested."""

import json
from pathlib import Path

import pytest

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus"


def expected(suite):
    path = CORPUS / suite / "expected.json"
    if not path.exists():
        pytest.skip(f"no conformance data at {path}")
    return json.loads(path.read_bytes())
