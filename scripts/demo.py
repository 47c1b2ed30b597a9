"""Runs a 9-shard job beside the example apps, until interrupted.

Alone, one sidecar on the embedded registry calls the Python app, also for a
timer. With --cluster, three sidecars share the job through a real ZooKeeper
or PostgreSQL, and one of them is killed to show its shards move.
"""

from __future__ import annotations

import argparse
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PYTHON_APP = [sys.executable, "-u", str(ROOT / "examples/python/app.py")]
NODE_APP = ["node", str(ROOT / "examples/node/app.js")]
CONSOLE_PORT = 7420
REGIONS = ["eu", "us", "asia", "africa", "india", "japan", "brazil", "canada", "oceania"]
JOB = {
    "SHARDCAR_JOB_NAME": "billing",
    "SHARDCAR_JOB_CRON": "@every 1s",
    "SHARDCAR_JOB_SHARDS": str(len(REGIONS)),
    "SHARDCAR_JOB_SHARD_PARAMETERS": ",".join(f"{i}={name}" for i, name in enumerate(REGIONS)),
    "SHARDCAR_JOB_MISFIRE": "all",
}
TASK_JOB = {"SHARDCAR_JOB_2_NAME": "expire", "SHARDCAR_JOB_2_TASKS": "true"}


@dataclass
class Sidecar:
    name: str
    port: int
    process: subprocess.Popen[str]

    @property
    def alive(self) -> bool:
        return self.process.poll() is None


class Demo(ExitStack):
    """Owns the processes and their folder, and removes them in reverse order."""

    def __init__(self) -> None:
        super().__init__()
        # Handlers only set a flag, so no signal can cut the clean-up short.
        self.stopping = False
        for sign in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(sign, lambda *_: self.stop())
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="shardcar-demo-")))
        self.ports: set[int] = set()

    def stop(self) -> None:
        self.stopping = True

    def ticks(self) -> Iterator[None]:
        while not self.stopping:
            yield
            time.sleep(0.2)

    def say(self, text: str) -> None:
        try:
            os.write(sys.stdout.fileno(), f"{text}\n".encode())
        except OSError:  # The terminal or the pipe is gone.
            self.stop()

    def free_port(self, wanted: int = 0) -> int:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", wanted))
            except OSError:
                probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port in self.ports:
            return self.free_port()
        self.ports.add(port)
        return port

    def start(self, name: str, command: list[str], env: dict[str, str], *, quiet: bool) -> subprocess.Popen[str]:
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("SHARDCAR_")}
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=inherited | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            # Out of Ctrl-C's reach, so that a sidecar drains while its app and the registry still answer.
            start_new_session=True,
        )

        def relay() -> None:
            for line in process.stdout or ():
                if not quiet:
                    self.say(f"{name:>9} | {line.rstrip()}")

        reader = threading.Thread(target=relay)
        reader.start()
        self.callback(reader.join)
        self.callback(end, process)
        return process

    def serve(self, name: str, command: list[str], port: int, *, quiet: bool) -> None:
        """Starts a server and waits until it listens."""
        process = self.start(name, command, {"HOST": "127.0.0.1", "PORT": str(port)}, quiet=quiet)
        for _ in self.ticks():
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
                return
            if process.poll() is not None:
                sys.exit(f"{name} exited with status {process.returncode}: {' '.join(command)}")

    def pair(self, name: str, app: list[str], settings: dict[str, str], *, quiet_app: bool) -> Sidecar:
        """Starts an app and its sidecar."""
        app_port = self.free_port()
        self.serve("app", app, app_port, quiet=quiet_app)
        port = self.free_port(CONSOLE_PORT)
        own = {
            "SHARDCAR_INSTANCE": name,
            "SHARDCAR_APP_URL": f"http://127.0.0.1:{app_port}",
            "SHARDCAR_LISTEN": f"127.0.0.1:{port}",
            "SHARDCAR_LOG_FORMAT": "text",
        }
        return Sidecar(name, port, self.start(name, [str(ROOT / "bin/shardcar")], JOB | own | settings, quiet=False))

    def zookeeper(self) -> str:
        """Starts ZooKeeper and returns its address."""
        port = self.free_port()
        self.serve("zookeeper", [str(ROOT / "scripts/zookeeper.sh"), str(port)], port, quiet=True)
        return f"127.0.0.1:{port}"

    def postgres(self) -> str:
        """Starts PostgreSQL and returns its DSN."""
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        port, password = self.free_port(), secrets.token_hex(16)
        # Not in TMPDIR, which another user may be unable to reach.
        home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="shardcar-demo-", dir="/tmp")))
        (home / "password").write_text(password)
        user: list[str] = []
        if os.geteuid() == 0:  # which PostgreSQL refuses
            user = ["setpriv", "--clear-groups", "--reuid=65534", "--regid=65534"]
            os.chown(home, 65534, 65534)
        setup = ["--no-sync", "--no-locale", "--encoding=UTF8", "--username=demo", "--auth=scram-sha-256"]
        setup += [f"--pwfile={home}/password", f"--pgdata={home}/data"]
        subprocess.run([*user, initdb, *setup], cwd=home, stdout=subprocess.DEVNULL, check=True, start_new_session=True)
        program = Path(initdb).resolve().with_name("postgres")
        server = [str(program), "-D", str(home / "data"), "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        self.serve("postgres", [*user, *server], port, quiet=True)
        dsn = f"postgres://demo:{password}@127.0.0.1:{port}/postgres"
        ready = [str(program.with_name("pg_isready")), "--quiet", "--dbname", dsn]
        for _ in self.ticks():
            if subprocess.run(ready, check=False).returncode == 0:
                break
        return dsn

    def introduce(self, sidecar: Sidecar) -> None:
        self.say(
            f"\n  Console:  http://127.0.0.1:{sidecar.port}"
            f"\n  Try:      bin/shardcar status billing --addr 127.0.0.1:{sidecar.port}"
            "\n  Ctrl-C stops everything.\n"
        )


def end(process: subprocess.Popen[str]) -> None:
    process.terminate()
    try:
        process.wait(timeout=10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def recent_runs(sidecar: Sidecar) -> list[dict[str, Any]]:
    """Returns nothing while the sidecar cannot answer."""
    with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", sidecar.port, timeout=2)) as api:
        api.request("GET", "/v1/jobs/billing/runs?outcome=succeeded&limit=200")
        runs: list[dict[str, Any]] = json.load(api.getresponse()).get("runs") or []
        return runs
    return []


def finished_fires(runs: list[dict[str, Any]]) -> list[tuple[str, dict[str, list[int]]]]:
    """Lists, oldest first, each fire that has all its runs, with the shards that each instance ran."""
    fires: dict[str, dict[str, list[int]]] = {}
    for run in runs:
        fires.setdefault(run["scheduledAt"], {}).setdefault(run["instance"], []).append(run["shardingItem"])
    return [(at, ran) for at, ran in sorted(fires.items()) if sum(map(len, ran.values())) == len(REGIONS)]


def add_timer(demo: Demo, sidecar: Sidecar, order: int) -> bool:
    """Adds a task, and shows the request. Returns False while the sidecar cannot take it."""
    path = "/v1/jobs/expire/tasks"
    body = json.dumps({"key": f"order-{order}", "after": "2s", "input": {"order": order}})
    with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", sidecar.port, timeout=2)) as api:
        api.request("POST", path, body)
        if api.getresponse().status in (200, 201):
            demo.say(f"\n  A task, to be called in 2 s:  curl 127.0.0.1:{sidecar.port}{path} -d '{body}'\n")
            return True
    return False


def run_alone(demo: Demo) -> None:
    sidecar = demo.pair("sidecar", PYTHON_APP, TASK_JOB, quiet_app=False)
    demo.introduce(sidecar)
    order, next_timer = 1, 0.0
    for _ in demo.ticks():
        if time.monotonic() >= next_timer and add_timer(demo, sidecar, order):
            order, next_timer = order + 1, time.monotonic() + 5
        if not sidecar.alive:
            sys.exit(f"the sidecar exited with status {sidecar.process.returncode}")


def run_cluster(demo: Demo, registry: str) -> None:
    settings = {"SHARDCAR_NAMESPACE": "demo", "SHARDCAR_LOG_LEVEL": "warn"}
    if registry == "postgres":
        settings |= {"SHARDCAR_POSTGRES_DSN": demo.postgres(), "SHARDCAR_POSTGRES_SESSION_TIMEOUT": "4s"}
        demo.say(f"The registry is on PostgreSQL: psql {settings['SHARDCAR_POSTGRES_DSN']}")
    else:
        settings |= {"SHARDCAR_ZK_SERVERS": demo.zookeeper(), "SHARDCAR_ZK_SESSION_TIMEOUT": "4s"}
    apps = {"python-1": PYTHON_APP, "node-1": NODE_APP, "python-2": PYTHON_APP}
    sidecars = [demo.pair(name, app, settings, quiet_app=True) for name, app in apps.items()]
    victim = sidecars[-1]
    demo.introduce(sidecars[0])
    demo.say("One line for each fire, with the shards that each instance ran.")
    demo.say("Process ids: " + ", ".join(f"{s.name} {s.process.pid}" for s in sidecars) + "\n")

    shown, shared_fires = "", 0
    for _ in demo.ticks():
        witness = next((s for s in sidecars if s.alive), None)
        if witness is None:
            sys.exit("no sidecar is left")
        for at, ran in finished_fires(recent_runs(witness)):
            if at > shown:
                shown = at
                shared_fires += len(ran) == len(sidecars)
                columns = [f"{name}: {' '.join(map(str, sorted(ran.get(name, [])))) or '-':<17}" for name in apps]
                demo.say(f"{at}  {'  '.join(columns)}".rstrip())
        if shared_fires >= 5 and all(s.alive for s in sidecars):
            victim.process.kill()
            victim.process.wait()
            demo.say(
                f"\nKilled {victim.name} with SIGKILL. Its shards move when its 4-second session ends,"
                "\nand the fires that they missed are made up.\n"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cluster", choices=["zookeeper", "postgres"], help="the registry of three sidecars")
    registry = parser.parse_args().cluster
    with Demo() as demo:
        if registry:
            run_cluster(demo, registry)
        else:
            run_alone(demo)


if __name__ == "__main__":
    main()
