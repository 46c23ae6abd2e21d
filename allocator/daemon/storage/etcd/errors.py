"""What can go wrong with etcd, in words that name the cause and the cure."""

import os
import ssl

import httpx

from apportion.proto.errors import Refusal, quote

# gRPC's codes: invalid, not found, denied, exhausted, out of range, unauthenticated.
_FINAL_CODES = frozenset({3, 5, 7, 8, 11, 16})
_ADVICE = {
    "user name is empty": "give --etcd-user",
    "permission denied": "the user must be able to read and write all keys under the prefix",
    "database space exceeded": "compact and defragment it, and run it with --auto-compaction-retention",
}


class EtcdError(Refusal):
    """etcd turned a request down, or is not the one that it should be."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "unavailable")


class Unreachable(EtcdError):
    """No member answered. That may pass."""


class MemberFailure(Exception):
    """One member gave no answer. Another may, and so may this one later unless the cause is `lasting`."""

    def __init__(self, cause: str, *, lasting: bool = False, timed_out: bool = False) -> None:
        super().__init__(cause)
        self.lasting, self.timed_out = lasting, timed_out


def from_transport(error: BaseException, tls: bool) -> MemberFailure:
    if isinstance(error, httpx.TimeoutException):
        return MemberFailure("it timed out", timed_out=True)
    root = _root(error)
    if isinstance(root, ssl.SSLCertVerificationError):
        return MemberFailure(
            f"its certificate is not trusted: {root.verify_message}; see --etcd-ca", lasting=True
        )
    if isinstance(root, ssl.SSLError):
        if any(word in str(root.reason) for word in ("CERTIFICATE", "UNKNOWN_CA")):
            return MemberFailure(
                "it wants a client certificate that it trusts; see --etcd-cert", lasting=True
            )
        return MemberFailure(f"TLS failed ({root.reason}); does it use TLS?")
    if isinstance(error, httpx.RemoteProtocolError | httpx.ReadError | httpx.WriteError):
        needs = "a client certificate, in --etcd-cert" if tls else "TLS, with etcds:// or --etcd-ca"
        return MemberFailure(f"it hung up; does it need {needs}?")
    number = root.errno if isinstance(root, OSError) else None
    return MemberFailure(os.strerror(number).lower() if number and number > 0 else str(root))


def from_stranger(response: httpx.Response) -> MemberFailure:
    """For an answer that is not in etcd's JSON."""
    cause = f"status {response.status_code}, and not etcd's JSON: {response.text[:200]!r}"
    if response.status_code == httpx.codes.NOT_FOUND:
        cause = "its JSON gateway is off, or it is not etcd 3.4 or later: set `enable-grpc-gateway: true`"
    return MemberFailure(cause, lasting=response.is_client_error)


def from_reply(place: object, code: int, message: str) -> EtcdError | MemberFailure:
    if code not in _FINAL_CODES or "too many requests" in message:
        return MemberFailure(repr(message[:200]))
    advice = "".join(f": {advice}" for text, advice in _ADVICE.items() if text in message)
    return EtcdError(f"{place} refused a request with {quote(message)}{advice}")


def _root(error: BaseException) -> BaseException:
    """httpx, httpcore and Trio each wrap what the system said."""
    if isinstance(error, BaseExceptionGroup):
        return _root(error.exceptions[0])
    inner = error.__cause__ or error.__context__
    return error if inner is None or isinstance(error, ssl.SSLError) else _root(inner)
