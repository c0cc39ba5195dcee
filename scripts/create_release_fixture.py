#!/usr/bin/env python3
"""Writes a small database and spool with a released binary, for the upgrade test in tests/e2e/upgrade.rs.

Usage: create_release_fixture.py BENCHFLEET OUTPUT_DIRECTORY
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

WORKLOAD_DIRECTORY = Path(__file__).resolve().parent.parent / "tests/released/workloads"
TOKEN = "fixture-token"
# The responses of these routes must be the same after an upgrade.
PINNED_ROUTES = [
    *(f"workloads/{name}/{route}" for name in ["kernel", "command"] for route in ["table", "best", "history"]),
    "workloads/command/overhead",
    "workloads/pushed",
    "workloads/pushed/best",
    "workloads/pushed/portfolio?n=1",
    "findings?workload=pushed",
    "runs/1",
    "schedules",
    "tokens",
]


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("timed out after 120 s")
        time.sleep(0.005)


def build_pushed_history() -> list[dict[str, object]]:
    """Returns 20 nightly measurements whose time steps up by 10% on the 13th night."""
    return [
        {
            "id": str(uuid.UUID(int=night)),
            "workload": "pushed",
            "params": {"TILE": 16},
            "problem": {"n": 256},
            "device": {"node": "n1", "id": "GPU-0", "class": "pushed class"},
            "measured_at": f"2026-12-{night:02}T02:00:00Z",
            "samples": [{"total_ns": (11000 if night >= 13 else 10000) + night * 7 % 11}],
        }
        for night in range(1, 21)
    ]


class Installation:
    """A coordinator and its agent, with their data in one directory."""

    def __init__(self, binary: str, directory: Path) -> None:
        self.binary = binary
        self.directory = directory
        self.address = f"127.0.0.1:{find_free_port()}"
        self.environment = os.environ | {
            "BENCHFLEET_COORDINATOR": f"http://{self.address}",
            "BENCHFLEET_TOKEN": TOKEN,
            "BENCHFLEET_ADMIN_TOKEN": TOKEN,
        }

    def spawn_command(self, *arguments: object) -> subprocess.Popen[bytes]:
        command = [self.binary, *map(str, arguments)]
        return subprocess.Popen(command, env=self.environment, cwd=WORKLOAD_DIRECTORY, stdout=subprocess.DEVNULL)

    def run_command(self, *arguments: object) -> None:
        if self.spawn_command(*arguments).wait() != 0:
            sys.exit(f"`benchfleet {arguments[0]}` failed")

    def start_coordinator(self) -> subprocess.Popen[bytes]:
        process = self.spawn_command("coordinator", "--listen", self.address, "--data-dir", self.directory / "data")
        wait_until(lambda: self.call_api("workloads"))
        return process

    def call_api(self, route: str, body: object = None) -> Any:
        """Returns None if the coordinator does not answer."""
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"http://{self.address}/api/v1/{route}", data)
        request.add_header("Authorization", f"Bearer {TOKEN}")
        try:
            return json.load(urllib.request.urlopen(request))
        except OSError:
            return None

    def dump_database(self) -> str:
        host = self.directory / "data/postgres"
        command = ["pg_dump", "--no-owner", "--inserts", f"--host={host}", "--username=benchfleet", "postgres"]
        lines = subprocess.check_output(command, text=True).splitlines()
        return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\")))


def create_fixture(installation: Installation, output_directory: Path) -> None:
    agent_directory = installation.directory / "agent"
    coordinator = installation.start_coordinator()
    agent = installation.spawn_command("agent", "--node-name", "old", "--allow-commands", "--data-dir", agent_directory)
    wait_until(lambda: installation.call_api("devices")["devices"])
    installation.run_command("run", "kernel.toml", "command.toml")
    installation.run_command("schedule", "add", "nightly", "kernel", "--cron", "0 2 * * *")
    installation.run_command("schedule", "pause", "nightly")
    installation.run_command("token", "create", "reader", "--role", "read")
    installation.call_api("measurements", {"measurements": build_pushed_history()})
    installation.run_command("findings", "pushed")
    installation.run_command("acknowledge", 1, "--note", "expected")
    responses = {route: installation.call_api(route) for route in PINNED_ROUTES}

    # The agent loses its coordinator during a job, and is killed with measurements in its spool.
    spool_directory = agent_directory / "spool"
    installation.run_command("run", "interrupted.toml", "--detach")
    wait_until(lambda: installation.call_api("workloads/interrupted")["measurements"])
    coordinator.kill()
    wait_until(lambda: len(list(spool_directory.glob("fleet/*.json"))) >= 2)
    agent.kill()
    agent.wait()
    coordinator = installation.start_coordinator()

    shutil.rmtree(output_directory, ignore_errors=True)
    shutil.copytree(spool_directory, output_directory / "spool")
    (output_directory / "database.sql").write_text(installation.dump_database())
    lines = ",\n".join(f"{json.dumps(route)}: {json.dumps(response)}" for route, response in responses.items())
    (output_directory / "responses.json").write_text(f"{{\n{lines}\n}}\n")
    coordinator.terminate()
    coordinator.wait()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch_directory:
        os.chmod(scratch_directory, 0o755)
        create_fixture(Installation(os.path.abspath(sys.argv[1]), Path(scratch_directory)), Path(sys.argv[2]))
