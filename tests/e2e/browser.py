"""Opens a page in headless Firefox, and answers each line of JavaScript with its result as JSON."""

import json
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

# No name resolves, so the browser reaches nothing but the page and its driver.
PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def call(url: str, body: object = None, method: str = "POST") -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
    with urllib.request.urlopen(request, timeout=120) as reply:
        return json.load(reply)["value"]


def wait_until_ready(driver: str) -> None:
    for _ in range(300):
        try:
            call(f"{driver}/status", method="GET")
        except urllib.error.URLError:
            time.sleep(0.1)
        else:
            return
    raise TimeoutError("geckodriver did not start")


def answer(driver: str, page: Path) -> None:
    options = {"args": ["-headless"], "prefs": PREFERENCES}
    started = call(f"{driver}/session", {"capabilities": {"alwaysMatch": {"moz:firefoxOptions": options}}})
    session = f"{driver}/session/{started['sessionId']}"
    try:
        call(f"{session}/url", {"url": page.as_uri()})
        for line in sys.stdin:
            if line.strip() == "quit":
                break
            print(json.dumps(call(f"{session}/execute/sync", {"script": f"return {line}", "args": []})), flush=True)
    finally:
        call(session, method="DELETE")


def main() -> None:
    port = free_port()
    command = ["geckodriver", "--host", "127.0.0.1", "--port", str(port), "--websocket-port", str(free_port())]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until_ready(f"http://127.0.0.1:{port}")
            answer(f"http://127.0.0.1:{port}", Path(sys.argv[1]))
        finally:
            process.terminate()
    print("null", flush=True)


if __name__ == "__main__":
    main()
