"""The two encodings of Mesos' v1 APIs, and RecordIO's framing of a stream."""

from collections.abc import Callable
from typing import NamedTuple

from apportion.proto import limits
from apportion.proto.mesos import json_text, protobuf
from apportion.proto.mesos.values import Json


class Encoding(NamedTuple):
    """Both functions also take the message's name in the schema."""

    media_type: str
    decode: Callable[[bytes, str], object]
    encode: Callable[[Json, str], bytes]
    body_limit: int


JSON = Encoding(
    "application/json",
    lambda body, type: json_text.decode(body),
    lambda document, type: json_text.encode_ascii(document),
    limits.BODY_BYTES,
)
# A value takes as little as two bytes, so this holds as many as JSON's limit lets through.
PROTOBUF = Encoding("application/x-protobuf", protobuf.decode, protobuf.encode, limits.BODY_BYTES // 4)


def record(message: bytes) -> bytes:
    return b"%d\n%b" % (len(message), message)
