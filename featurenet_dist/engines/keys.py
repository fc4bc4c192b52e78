"""A cluster's one secret: a PEM file that is Dask's TLS key and certificate, and the source of Ray's token."""

import hashlib
import os
import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from featurenet_dist.errors import ClusterError

KEY_VARIABLE = "FEATURENET_KEY"
KEY_ADVICE = f"Copy the head's key file to the same place here, or name it in {KEY_VARIABLE}."


def key_path() -> Path:
    """Where the key of a cluster of several nodes is kept."""
    return Path(os.environ.get(KEY_VARIABLE) or Path.home() / ".config/featurenet/cluster.pem").absolute()


def make_key(path: Path) -> Path:
    """Write a new key that only this user can read, unless there is one already."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
            draft.write(_new_pem())
            draft.flush()
            with suppress(FileExistsError):  # of two jobs that start together, both take the first one's key
                os.link(draft.name, path)
    return path


def checked_key(path: Path) -> Path:
    if not path.is_file():
        raise ClusterError(f"There is no cluster key at {path}. {KEY_ADVICE}")
    if path.stat().st_mode & 0o004:
        raise ClusterError(f"Anyone here can read {path}, and so run code on the cluster. Run: chmod 600 {path}")
    return path


def ray_token(key: Path) -> str:
    """Ray sends its token unencrypted, so the token must not give the key away."""
    return hashlib.sha256(b"ray token\0" + key.read_bytes().strip()).hexdigest()


def dask_security(key: Path) -> Any:
    """Mutual TLS: each side accepts only a peer that holds the same key."""
    from distributed import Security

    files = {f"tls_{role}_{part}": str(key) for role in ("client", "scheduler", "worker") for part in ("key", "cert")}
    return Security(require_encryption=True, tls_ca_file=str(key), **files)


def _new_pem() -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "featurenet")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),  # the nodes' clocks may differ
        not_valid_after=now + timedelta(days=3650),
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret + certificate.public_bytes(pem)
