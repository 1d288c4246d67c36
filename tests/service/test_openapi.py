"""schemathesis sends what the OpenAPI document allows and what it forbids, and no answer may be a 5xx."""

import json
import os
import subprocess
import sys

from tests.servers.services import Production
from tests.service.forecasting import constant, submit, tasks_of, upload_suite

EXAMPLES = os.environ.get("STRESSCAST_TEST_EXAMPLES", "6")


def test_generated_requests_meet_no_server_error(tmp_path, postgres):
    service = Production(tmp_path, postgres)
    try:
        batch = service.create_batch(suite=upload_suite(service.admin), kind="open", forecasters=["naive"])
        tasks = tasks_of(service.admin, batch)
        submission = submit(service.admin, batch, tasks, constant(tasks, 1))["id"]
        # Real names take requests past the 404s, and without workers nothing that is asked for gets built.
        service.workers.pop().kill()
        parameters = {"path.name": batch, "path.submission_id": submission, "query.wait": 0}
        lines = [f"{json.dumps(name)} = {json.dumps(value)}" for name, value in parameters.items()]
        (tmp_path / "schemathesis.toml").write_text("\n".join(["[parameters]", *lines]))
        options = {
            "--header": f"Authorization: Bearer {service.admin_token}",
            "--checks": "not_a_server_error,content_type_conformance,response_schema_conformance",
            "--phases": "examples,fuzzing",
            "--max-examples": EXAMPLES,
            "--seed": "1",
            "--exclude-path": "/health",
        }
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json"]
        command += [word for option in options.items() for word in option]
        ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    finally:
        service.stop()
    assert ended.returncode == 0, ended.stdout[-8000:] + ended.stderr[-2000:]
    assert service.log.read_text().count('"event": "request"') > 200
    assert '"level": "error"' not in service.log.read_text()
