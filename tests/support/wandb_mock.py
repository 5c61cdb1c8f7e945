"""Just enough of W&B's service, on loopback, for a client to log a run to it."""

import contextlib
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Service(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.is_down = False  # it answers 503
        self.refused_projects = set()
        self.runs = {}  # each one's entity and project, by its id
        self.exit_codes = {}

    def graphql(self, request):
        variables = request.get("variables") or {}
        query = request["query"]
        if "upsertBucket" not in query and query.lstrip().startswith("mutation"):
            return {"errors": [{"message": "this service stores no files"}]}
        if "RunResumeStatus" in query and variables["name"] in self.runs:
            started = {"id": "1", "name": variables["name"], "wandbConfig": '{"t": 1}'}
            return {"data": {"model": {"id": "1", "name": "project", "bucket": started}}}
        if "upsertBucket" not in query:
            viewer = {
                "id": "1",
                "entity": "me",
                "username": "me",
                "flags": "{}",
                "teams": {"edges": []},
            }
            return {"data": {"viewer": viewer, "model": None, "serverInfo": {"features": []}}}
        if variables.get("project") in self.refused_projects:
            return {"errors": [{"message": "permission denied"}]}
        name = variables.get("name") or variables["id"]
        place = (variables.get("entity") or "me", variables.get("project"))
        entity, project = self.runs.setdefault(name, place)
        owner = {"id": "1", "name": project, "entity": {"id": "1", "name": entity}}
        bucket = {"id": name, "name": name, "displayName": name, "project": owner}
        return {"data": {"upsertBucket": {"bucket": bucket, "inserted": True}}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        request = json.loads(body or b"{}")
        answer = {}
        if self.server.is_down:
            self.send_error(503)
            return
        if self.path == "/graphql":
            answer = self.server.graphql(request)
        elif request.get("complete"):
            self.server.exit_codes[self.path.split("/")[-2]] = request.get("exitcode")
        content = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving():
    with Service() as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        try:
            yield service
        finally:
            service.shutdown()
