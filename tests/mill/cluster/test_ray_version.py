import json
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer

from seqmill.cluster.ray_version import SUPPORTED
from workspace import Workspace, numbered_pairs


class OldJobsApi(BaseHTTPRequestHandler):
    """It answers as the dashboard of Ray 2.49.2 does, and takes no job."""

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"version": "4", "ray_version": "2.49.2"}).encode())


def test_a_cluster_on_another_ray_is_refused_before_anything_is_uploaded(tmp_path):
    space = Workspace(tmp_path).job("a.tsv")
    space.write("a.tsv", numbered_pairs(5))
    with HTTPServer(("127.0.0.1", 0), OldJobsApi) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = "--address", f"http://127.0.0.1:{server.server_port}"
        submitted = space.command("submit", space.job_file, *address)
        checked = space.command("doctor", "--json", *address)
        server.shutdown()
    message = f"has Ray 2.49.2, and seqmill needs Ray {SUPPORTED}"
    assert (submitted.status, message in submitted.err) == (2, True)
    assert not space.store.exists()
    [finding] = json.loads(checked.out)["checks"]
    assert (checked.status, finding["status"], message in finding["message"]) == (1, "failed", True)


def test_the_supported_ray_is_the_one_that_is_installed_and_documented(request):
    root = request.config.rootpath
    needs = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
    major, minor = map(int, SUPPORTED.split("."))
    assert f"ray[default,train,tune]>={SUPPORTED},<{major}.{minor + 1}" in needs
    assert f"Ray {SUPPORTED}" in (root / "docs/clusters.md").read_text()
