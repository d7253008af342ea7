"""Reach the cluster, secured or not, and say what to do when that fails."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from streams.errors import ServiceError, SettingsError
from streams.kafka.oauth import TokenError, tokens
from streams.kafka.patches import leave_uncopied
from streams.settings import Settings

CONNECT_TIMEOUT_MS = 10_000
METADATA_AGE_MS = 10_000
"""Partitions that are added are noticed within this."""


def client_options(settings: Settings) -> dict[str, Any]:
    """What every aiokafka client takes."""
    servers = [server.strip() for server in settings.kafka.split(",")]
    return {"bootstrap_servers": servers, "client_id": "feedscore", **_security(settings)}


def _security(settings: Settings) -> dict[str, Any]:
    certified = settings.kafka_ca_file or settings.kafka_cert_file
    # A password travels without TLS only when the settings ask for that by name.
    by_token = settings.kafka_sasl_mechanism in ("oauthbearer", "aws-msk-iam")
    implied = (
        "sasl_ssl" if settings.kafka_username or by_token else "ssl" if certified else "plaintext"
    )
    protocol = settings.kafka_security or implied
    options: dict[str, Any] = {"security_protocol": protocol.upper()}
    if protocol.endswith("ssl"):
        options["ssl_context"] = _tls(settings)
    if protocol.startswith("sasl") and by_token:
        options |= {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens(settings)}
    elif protocol.startswith("sasl"):
        if not (settings.kafka_username and settings.kafka_password):
            raise SettingsError("SASL needs FEEDSCORE_KAFKA_USERNAME and FEEDSCORE_KAFKA_PASSWORD")
        options["sasl_mechanism"] = settings.kafka_sasl_mechanism.upper()
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password.get_secret_value()
    return options


def _tls(settings: Settings) -> ssl.SSLContext:
    password = settings.kafka_key_password.get_secret_value() if settings.kafka_key_password else ""
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca_file)
        if settings.kafka_cert_file:
            context.load_cert_chain(settings.kafka_cert_file, settings.kafka_key_file, password)
    except OSError as error:
        raise SettingsError(
            f"cannot load Kafka's certificates ({error.strerror}): FEEDSCORE_KAFKA_CA_FILE, "
            "_CERT_FILE and _KEY_FILE name PEM files, and _KEY_PASSWORD opens the key"
        ) from error
    return context


@asynccontextmanager
async def open_admin(settings: Settings) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**client_options(settings), request_timeout_ms=CONNECT_TIMEOUT_MS)
    try:
        try:
            await admin.start()
        except (errors.KafkaError, ValueError, RuntimeError) as error:
            advice = await _advice(settings)
            raise ServiceError(f"cannot reach Kafka at {settings.kafka}: {advice}") from error
        yield admin
    except errors.KafkaError as error:
        raise ServiceError(f"Kafka at {settings.kafka} refused: {error}") from error
    finally:
        await admin.close()


async def _advice(settings: Settings) -> str:
    """aiokafka only logs why it could not connect, so try once more to see."""
    try:
        host, port, _ = collect_hosts(settings.kafka)[0]
        options = _security(settings)
        connection = await create_conn(host, port, request_timeout_ms=3000, **options)
        await connection.send(MetadataRequest([]))
        connection.close()
    except TokenError as error:
        return str(error)
    except ssl.SSLCertVerificationError as error:
        return (
            f"its certificate is not trusted ({error.verify_message}); set FEEDSCORE_KAFKA_CA_FILE"
        )
    except errors.UnsupportedSaslMechanismError:
        return (
            f"it does not take {settings.kafka_sasl_mechanism}; set FEEDSCORE_KAFKA_SASL_MECHANISM"
        )
    except (errors.AuthenticationFailedError, errors.SaslAuthenticationFailed):
        return "it refused the login; check FEEDSCORE_KAFKA_USERNAME and FEEDSCORE_KAFKA_PASSWORD"
    except (ssl.SSLError, ConnectionResetError, errors.KafkaError):
        return (
            "it hung up; check FEEDSCORE_KAFKA_SECURITY, and whether it wants a client "
            "certificate (FEEDSCORE_KAFKA_CERT_FILE) or a login (FEEDSCORE_KAFKA_USERNAME)"
        )
    except (OSError, ValueError, OverflowError):
        pass
    return "set FEEDSCORE_KAFKA, or run `feedscore services`"


@asynccontextmanager
async def open_consumer(settings: Settings, **options: Any) -> AsyncIterator[AIOKafkaConsumer]:
    """It gives `Record`s, joins no group and commits nothing."""
    defaults = {
        "isolation_level": "read_committed",
        "auto_offset_reset": "earliest",
        "fetch_max_wait_ms": 100,
        "fetch_max_bytes": 4_000_000,
    }
    consumer = AIOKafkaConsumer(**client_options(settings), **defaults | options)
    try:
        await consumer.start()
        leave_uncopied(consumer)
        yield consumer
    except errors.KafkaError as error:
        raise ServiceError(f"cannot read from Kafka at {settings.kafka}: {error}") from error
    finally:
        # Stopped before its tasks have had a turn, it raises CancelledError.
        await asyncio.sleep(0)
        await consumer.stop()
