"""The commands that run the server side: serve, worker, migrate, compile and key."""

import argparse
import ipaddress
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from partpose.db.store import Store
    from partpose.settings import Settings

QUEUES = ("recognition", "training", "drawing")


def register(commands: argparse._SubParsersAction) -> None:
    serve = commands.add_parser("serve", help="run the server; without a broker, with its own workers")
    serve.add_argument("--host", default="127.0.0.1", help="any other address needs API keys (default: %(default)s)")
    serve.add_argument("--port", type=int, default=8000, help="default: %(default)s")
    serve.set_defaults(run=_serve)
    worker = commands.add_parser("worker", help="run Celery workers beside a server that has a broker")
    worker.add_argument("--queue", action="append", choices=QUEUES, help="may be repeated (default: all)")
    worker.set_defaults(run=_work)
    migrate = commands.add_parser("migrate", help="bring the database's schema up to date, as serve and worker do")
    migrate.set_defaults(run=_migrate)
    for parser in (serve, worker, migrate):
        parser.add_argument("--data", metavar="DIR", help="where SQLite keeps its files (default: partpose-data)")
    for parser in (serve, worker):
        parser.add_argument("--workers", type=int, metavar="N", help="recognitions at a time (default: 1)")
        parser.add_argument("--threads", type=int, metavar="N", help="for each (default: they share out the cores)")
    commands.add_parser("compile", help="compile the kernels now, not at the first start").set_defaults(run=_compile)
    commands.add_parser("key", help="make an API key, and the digest that the server keeps").set_defaults(run=_key)


def _serve(options: argparse.Namespace) -> None:
    settings = _settings(options)
    if not _is_loopback(options.host) and not (settings.admin_keys or settings.cell_keys):
        sys.exit(
            f"partpose: listening on {options.host} needs API keys. Make one with `partpose key`, "
            "and put its digest in PARTPOSE_ADMIN_KEYS."
        )
    from partpose.api.serving import serve

    with suppress(KeyboardInterrupt):
        serve(settings, _migrated_store(settings), options.host, options.port)


def _work(options: argparse.Namespace) -> int:
    settings, queues = _settings(options), list(dict.fromkeys(options.queue or QUEUES))
    if not settings.broker_url:
        sys.exit("partpose: a worker needs PARTPOSE_BROKER_URL. Without a broker, `partpose serve` runs its own.")
    if len(queues) > 1:
        return _work_side_by_side(queues)
    from partpose.worker.broker import consume

    consume(settings, _migrated_store(settings), settings.broker_url, queues[0])
    return 0


def _work_side_by_side(queues: list[str]) -> int:
    """A Celery worker shares its processes among its queues, so each queue gets its own. They end together."""
    workers = [subprocess.Popen([sys.executable, "-P", "-m", "partpose", "worker", "--queue", q]) for q in queues]

    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    while not stopping.is_set() and all(worker.poll() is None for worker in workers):
        time.sleep(0.2)
    for worker in workers:
        worker.terminate()
    return max([abs(worker.wait()) for worker in workers])


def _migrate(options: argparse.Namespace) -> None:
    _migrated_store(_settings(options))


def _compile(options: argparse.Namespace) -> int:
    _settings(options)
    from partpose.worker.kernels import choose_cache

    choose_cache()
    from partpose.worker.warmup import warm_up

    return 0 if warm_up() else 1


def _key(_options: argparse.Namespace) -> None:
    from partpose.api.access import digest

    key = f"pp_{secrets.token_urlsafe(32)}"
    print(f"key:    {key}\ndigest: {digest(key)}")
    print("Give the key to its user. Add the digest to PARTPOSE_ADMIN_KEYS or PARTPOSE_CELL_KEYS.", file=sys.stderr)


def _settings(options: argparse.Namespace) -> Settings:
    """Options go into the environment, where the worker processes find them too."""
    for name in ("data", "workers", "threads"):
        if (value := getattr(options, name, None)) is not None:
            os.environ[f"PARTPOSE_{name.upper()}"] = str(value)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin on the cores that the engines want
    from pydantic import ValidationError

    from partpose import logs
    from partpose.settings import Settings

    try:
        settings = Settings()
    except ValidationError as error:
        first = error.errors()[0]
        sys.exit(f"partpose: PARTPOSE_{str(first['loc'][0]).upper()}: {first['msg'].removeprefix('Value error, ')}")
    logs.configure(settings.log_format)
    return settings


def _migrated_store(settings: Settings) -> Store:
    from alembic.util import CommandError
    from sqlalchemy.exc import SQLAlchemyError

    from partpose.db.migrate import migrate
    from partpose.db.store import Store, Unsupported, cause

    try:
        store = Store(settings.store_url)
        migrate(store)
    except Unsupported as error:
        sys.exit(f"partpose: {error}")
    except CommandError as error:
        sys.exit(f"partpose: a later release wrote this database ({error}). Upgrade partpose.")
    except (SQLAlchemyError, OSError) as error:
        sys.exit(f"partpose: cannot open the database: {cause(error)}. Check --data or PARTPOSE_DATABASE_URL.")
    return store


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
