"""Mirrors records to MLflow. The record is the source of truth, so a store that fails costs only a warning."""

import json
import logging
import os
import re
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock

from urbanbench.benchmark.errors import UserError, note, one_line
from urbanbench.benchmark.privacy import public_message
from urbanbench.benchmark.records import CURVES, Record, flattened

EXPERIMENT = "urbanbench"
STORE = "mlflow.db"
# Set before MLflow is imported or started: it would otherwise report usage and fetch a model catalogue.
OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


class Destination(Protocol):
    results: Path
    tracking: bool
    tracking_uri: str | None


def local_uri(results: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=(results.expanduser().resolve() / STORE).as_posix()).render_as_string()


def open_store(destination: Destination) -> tuple[Any, str] | None:
    """MLflow's client and our experiment's id."""
    return _open(destination.results.expanduser().resolve(), destination.tracking_uri) if destination.tracking else None


@cache
def _open(results: Path, uri: str | None) -> tuple[Any, str]:
    os.environ.update(OFFLINE)
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)
    uri = uri or local_uri(results)
    results.mkdir(parents=True, exist_ok=True)
    # Jobs that start together would otherwise all create the tables.
    with FileLock(results / ".mlflow.lock"):
        client = MlflowClient(uri)
        if experiment := client.get_experiment_by_name(EXPERIMENT):
            return client, experiment.experiment_id
        artifacts = None if uri.startswith(("http", "databricks")) else (results / "mlflow-artifacts").as_uri()
        return client, client.create_experiment(EXPERIMENT, artifacts)


def mirror(destination: Destination, record: Record, folder: Path) -> None:
    """Safe to repeat: a record that is already there is left alone, and a half-sent one is completed."""
    try:
        if store := open_store(destination):
            _send(*store, record, folder)
    except Exception as error:
        note(f"warning: the record is saved, but MLflow did not take it: {public_message(one_line(error), {})}")


def _send(client: Any, experiment: str, record: Record, folder: Path) -> None:
    from mlflow.entities import Metric, Param

    earlier = client.search_runs([experiment], f"tags.record = '{record['id']}'")
    if earlier and earlier[0].info.status != "RUNNING":
        return
    tags = {"record": record["id"], "task": record["task"], "method": record["method"]["name"]}
    tags |= {
        "dataset": record["dataset"]["name"],
        "fingerprint": record["dataset"].get("fingerprint"),
        "error": record.get("error"),
    }
    name = " ".join([record["method"]["name"], *record["method"].get("changes", [])])[:250]
    run = (
        earlier[0]
        if earlier
        else client.create_run(experiment, tags={k: v for k, v in tags.items() if v}, run_name=name)
    )
    numbers = flattened(
        {**record.get("metrics", {}), **record.get("timing", {}), "peak_rss_mb": record.get("peak_rss_mb")}
    )
    now = int(time.time() * 1000)
    client.log_batch(
        run.info.run_id,
        metrics=[
            Metric(_key(key), float(value), now, 0) for key, value in numbers.items() if isinstance(value, int | float)
        ],
        params=[
            Param(key, str(value)[:6000])
            for key, value in {_key(k): v for k, v in flattened(record["config"]).items()}.items()
        ],
    )
    curves = json.loads((folder / CURVES).read_bytes()) if (folder / CURVES).exists() else {}
    for name, curve in curves.items():
        client.log_batch(run.info.run_id, [Metric(_key(f"training.{name}"), value, now, step) for step, value in curve])
    for path in [folder / "result.json", *folder.glob("*.png")]:
        client.log_artifact(run.info.run_id, str(path))
    client.set_terminated(run.info.run_id, "FINISHED" if record["status"] == "ok" else "FAILED")


def _key(name: str) -> str:
    return re.sub(r"[^\w. -]", "_", name)[:250]


def serve(results: Path, port: int) -> int:
    """MLflow's web interface, on loopback only."""
    if not (results / STORE).is_file():
        raise UserError(f"{results / STORE}: no MLflow store. Run something first, or set results=DIR.")
    print(f"Serving {results / STORE} at http://127.0.0.1:{port} (Ctrl-C stops it)", flush=True)
    options = ["--backend-store-uri", local_uri(results), "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    command = [sys.executable, "-m", "mlflow", "server", *options, "--no-serve-artifacts"]
    if os.name == "posix":  # become the server, so that a signal to us reaches it
        os.execve(sys.executable, command, os.environ | OFFLINE)
    return subprocess.call(command, env=os.environ | OFFLINE)
