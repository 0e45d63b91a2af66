"""Who is in a federation. A keys folder holds private keys, and everyone's public files under `members/`."""

import ipaddress
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from fid_kg.config.federation import MOST_PARTIES
from fid_kg.errors import UserError, did_you_mean

COORDINATOR = "coordinator"
LOOPBACK = "127.0.0.1"
_MEMBERS = "members"
_CERTIFICATE_DAYS = 825
_ECDSA = ec.ECDSA(hashes.SHA384())
_PEM, _Private = serialization.Encoding.PEM, serialization.PrivateFormat


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w .+-]{0,99}", name):
        raise UserError(f"{name!r} cannot name a party. Use up to 100 letters, digits, spaces and . _ + -")


def private_key_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.key"


def certificate_file(folder: Path) -> Path:
    return folder / _MEMBERS / f"{COORDINATOR}.crt"


def make_keys(name: str, folder: str | Path, hosts: Sequence[str] = ()) -> Path:
    """Write a member's private key, and return the public file that all the others need.

    The name "coordinator" gets a TLS certificate for loopback and `hosts`.
    """
    check_name(name)
    if hosts and name != COORDINATOR:
        raise UserError(f"Only the {COORDINATOR} listens, so {name!r} needs no --host.")
    folder, key = Path(folder), ec.generate_private_key(ec.SECP384R1())
    if name == COORDINATOR:
        path, public = certificate_file(folder), _certificate(key, [LOOPBACK, "localhost", *hosts])
    else:
        path = folder / _MEMBERS / f"{name}.pub"
        public = key.public_key().public_bytes(
            serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
        )
    for taken in (private_key_file(folder, name), path):
        if taken.exists():
            raise UserError(f"{taken} exists. Choose another name, or remove it to make a new key.")
    path.parent.mkdir(parents=True, exist_ok=True)
    layout = _Private.PKCS8 if name == COORDINATOR else _Private.OpenSSH
    write_secret(
        private_key_file(folder, name), key.private_bytes(_PEM, layout, serialization.NoEncryption())
    )
    path.write_bytes(public + b"\n")
    return path


def write_secret(path: Path, content: bytes) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as stream:
        stream.write(content)


def _certificate(key: ec.EllipticCurvePrivateKey, hosts: Sequence[str]) -> bytes:
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "fid-kg coordinator")])
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(days=1),
        now + timedelta(days=_CERTIFICATE_DAYS),
    )
    builder = builder.add_extension(x509.SubjectAlternativeName(map(_host_name, hosts)), critical=False)
    return builder.sign(key, hashes.SHA384()).public_bytes(_PEM)


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9.-]+", host):
            raise UserError(f"--host is {host!r}. Give a host's name or address, without a port.") from None
        return x509.DNSName(host)


def read_members(folder: Path) -> dict[str, ec.EllipticCurvePublicKey]:
    """Each party's public key, by name in sorted order."""
    members: dict[str, ec.EllipticCurvePublicKey] = {}
    for path in sorted((folder / _MEMBERS).glob("*.pub"), key=lambda path: path.stem):
        check_name(path.stem)
        try:
            key = serialization.load_ssh_public_key(path.read_text("utf-8-sig").strip().encode())
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise UserError.at(path, None, "not a public key made by `fid-kg federate keys`.")
        if twin := next((name for name, other in members.items() if other == key), None):
            raise UserError.at(path, None, f"{twin} has the same key. Each party needs its own.")
        members[path.stem] = key
    if not 2 <= len(members) <= MOST_PARTIES:
        raise UserError(
            f"{folder / _MEMBERS} holds the keys of {len(members)} parties; a federation has 2 to "
            f"{MOST_PARTIES}. Each runs `fid-kg federate keys NAME`, and its NAME.pub goes there."
        )
    return members


@dataclass(frozen=True)
class Identity:
    """A party's own key, and the others' as it got them from their owners and not from the coordinator."""

    name: str
    key: ec.EllipticCurvePrivateKey
    members: dict[str, ec.EllipticCurvePublicKey]

    @classmethod
    def open(cls, folder: Path, name: str | None = None) -> "Identity":
        members = read_members(folder)
        if name is None:
            own = [name for name in members if private_key_file(folder, name).exists()]
            if len(own) != 1:
                raise UserError(f"{folder} holds the private keys of {len(own)} parties. Give --name.")
            name = own[0]
        if name not in members:
            raise UserError(f"There is no {name}.pub in {folder / _MEMBERS}.{did_you_mean(name, members)}")
        path = private_key_file(folder, name)
        try:
            key = serialization.load_ssh_private_key(path.read_bytes(), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != members[name]:
            raise UserError.at(path, None, f"not the private key that belongs to {_MEMBERS}/{name}.pub.")
        return cls(name, key, members)

    @property
    def position(self) -> int:
        return list(self.members).index(self.name)

    def sign(self, statement: bytes) -> bytes:
        return self.key.sign(statement, _ECDSA)

    def is_signed_by(self, name: str, statement: bytes, signature: bytes) -> bool:
        try:
            self.members[name].verify(signature, statement, _ECDSA)
        except InvalidSignature:
            return False
        return True
