"""The coordinator's SuperLink, inside the coordinator's own process.

`flower-superlink` serves its Control API, which asks for no login, on the port that the nodes use: whoever
reaches it can register a node or start a run. Here that port serves the Fleet API alone.
"""

import logging
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn
from fastapi.responses import PlainTextResponse
from flwr.app import Message
from flwr.app.message import remove_content_from_message
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID, SUPERLINK_NODE_ID
from flwr.server.superlink.linkstate import InMemoryLinkState
from flwr.supercore.constant import FLWR_IN_MEMORY_DB_NAME, NOOP_FEDERATION_ID, TaskType
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    iterate_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.config_loader import get_federation_manager, get_objectstore_linkstate_factories
from flwr.superlink.grid import InMemoryGrid
from flwr.superlink.main import create_app

from fid_kg.config.federation import WaitConfig, split_address
from fid_kg.errors import UserError
from fid_kg.federation.flower.records import HEARTBEAT_SECONDS, PART_BYTES
from fid_kg.federation.flower.transport import GridTransport
from fid_kg.federation.identity import COORDINATOR, certificate_file, private_key_file, read_members


class _LinkState(InMemoryLinkState):
    def activate_node(self, node_id: int, heartbeat_interval: float) -> bool:
        """A party that was killed may come back before its last heartbeat has run out."""
        with self.lock:
            self.deactivate_node(node_id)
            return super().activate_node(node_id, heartbeat_interval)


class _Grid(InMemoryGrid):
    """Flower's in-memory grid, with the contents in the object store, where real nodes look for them."""

    def __init__(self, factory: Any) -> None:
        super().__init__(factory)
        self._store = self.state.object_store
        self._uploading: dict[str, Message] = {}

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        sent = []
        for message in messages:
            with no_object_id_recompute():
                message.metadata.__dict__["_message_id"] = message.object_id
                self._store.preregister(self.run.run_id, get_object_tree(message))
                for object_id, part in get_all_nested_objects(message).items():
                    self._store.put(object_id, part.deflate())
            sent.append(self.state.store_message_ins(remove_content_from_message(message)))
        return sent

    def pull_messages(self, message_ids: Iterable[str]) -> list[Message]:
        """The replies that are whole. It never waits for a node that died while it was uploading."""
        wanted = set(message_ids)
        for reply in super().pull_messages(wanted - set(self._uploading)):
            self._uploading[reply.metadata.reply_to_message_id] = reply
        replies = []
        for request in wanted & set(self._uploading):
            reply = self._uploading[request]
            if reply.has_content():
                tree = self._store.get_object_tree(reply.metadata.message_id)
                parts = {
                    each.object_id: self._store.get(each.object_id) for each in iterate_object_tree(tree)
                }
                if not all(parts.values()):
                    continue
                reply = inflate_object_from_contents(tree.object_id, parts)
            self._store.delete(self._uploading.pop(request).metadata.message_id)
            replies.append(reply)
        return replies


def _fleet_only(app: Any) -> Callable[..., Any]:
    async def gate(scope: dict[str, Any], receive: Any, send: Any) -> None:
        headers, handler = dict(scope["headers"]), app
        if not scope["path"].startswith("/v1/fleet/"):
            handler = PlainTextResponse("Not found", 404)
        elif b"transfer-encoding" in headers or int(headers.get(b"content-length", 0)) > 2 * PART_BYTES:
            handler = PlainTextResponse("Too large", 413)  # Flower reads a body before it asks whose it is
        await handler(scope, receive, send)

    return gate


@contextmanager
def _serving(app: Any, address: str, keys: Path) -> Iterator[int]:
    host, port = split_address(address)
    config = uvicorn.Config(
        _fleet_only(app),
        ssl_certfile=certificate_file(keys),
        ssl_keyfile=private_key_file(keys, COORDINATOR),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",
        timeout_keep_alive=4 * HEARTBEAT_SECONDS,
    )
    try:
        config.load()
    except (FileNotFoundError, ssl.SSLError):
        raise UserError(
            f"{keys} lacks a {COORDINATOR}.key that belongs to members/{COORDINATOR}.crt. "
            f"Run `fid-kg federate keys {COORDINATOR} --out {keys}`."
        ) from None
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise UserError(f"Cannot listen on {address}: {error.strerror}. Choose another --listen.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield listener.getsockname()[1]
    finally:
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        server.should_exit = server.force_exit = True
        thread.join()
        listener.close()


@contextmanager
def super_link(keys: Path, address: str, waiting: WaitConfig) -> Iterator[tuple[GridTransport, int]]:
    """Listen for the members' nodes, under TLS. Yields the transport and the port."""
    members = read_members(keys)
    logging.getLogger("flwr").setLevel(logging.CRITICAL)
    app = create_app()
    manager = get_federation_manager(is_simulation=False)
    stores, factory = get_objectstore_linkstate_factories(FLWR_IN_MEMORY_DB_NAME, manager)
    state = factory.state_instance = _LinkState(manager, stores.store())
    app.state.linkstate_factory, app.state.enable_supernode_auth = factory, True
    nodes = {
        name: state.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, public_key_to_bytes(key), HEARTBEAT_SECONDS)
        for name, key in members.items()
    }
    run_id = state.create_run(
        None, None, None, {}, NOOP_FEDERATION_ID, None, NOOP_FLWR_AID, TaskType.SERVER_APP
    )
    run = state.get_run_info(run_ids=[run_id])[0]
    task = run.primary_task_id
    state.claim_task(task)
    state.activate_task(task)
    # The run lives as long as this process, however long a laptop sleeps, so it needs no lease.
    del state.task_token_to_task_id[state.task_token_store.pop(task).token]
    TaskIdentity.run_id, TaskIdentity.task_id, TaskIdentity.node_id = run_id, task, SUPERLINK_NODE_ID
    grid = _Grid(factory)
    grid.set_run(run)
    with _serving(app, address, keys) as port:
        yield GridTransport(grid, nodes, waiting), port
