"""A user's program that calls `fetch.delay`. It is a process, as Celery reads settings once."""

import json
import subprocess
import sys


class Caller:
    def __init__(self, project, env=None):
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            cwd=project.path,
            env=project.env | (env or {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def delay(self, url, **options):
        """The task's id, or what was raised as `{"raised", "message", "result"}`."""
        return self._ask("send", url, options, {})

    def apply_async(self, url, **celery_options):
        return self._ask("send", url, {}, celery_options)

    def get(self, task_id):
        """The page, or what was raised."""
        return self._ask("get", task_id)

    def fetch(self, url, **options):
        return self.get(self.delay(url, **options))

    def _ask(self, *question):
        print(json.dumps(question), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def _serve():
    from everypage_tasks import fetch

    results = {}

    def send(url, options, celery_options):
        result = fetch.apply_async((url,), options, **celery_options)
        results[result.id] = result
        return result.id

    actions = {"send": send, "get": lambda task_id: results.pop(task_id).get(timeout=120)}
    for line in sys.stdin:
        action, *arguments = json.loads(line)
        try:
            answer = actions[action](*arguments)
        except Exception as error:
            result = getattr(error, "result", None)
            answer = {"raised": type(error).__name__, "message": str(error), "result": result}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve()
