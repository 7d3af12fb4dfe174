"""Decides who may call the service."""

import hmac
import os
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from clipgist.errors import UsageError
from clipgist.serving.refusals import ApiError
from clipgist.settings.serve import API_KEY


def is_loopback(host: str | None) -> bool:
    """Return whether a host is `localhost` or a loopback address. No name is looked up."""
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


class Access:
    """Admits callers that have the API key if one is set, and otherwise only those on this machine.

    Args:
        host: The host on which the service listens.
        allow_anonymous: Whether anyone may call a service that has no key.

    Raises:
        UsageError: If `host` would open the service to others by accident.
    """

    def __init__(self, host: str, *, allow_anonymous: bool) -> None:
        self._key = os.environ.get(API_KEY, "").strip()
        self._allow_anonymous = allow_anonymous
        if not (self._key or allow_anonymous or is_loopback(host)):
            raise UsageError(
                f"anyone who can reach {host} could use the service. Set {API_KEY} to a secret, "
                "or opt out with --allow-anonymous (allow_anonymous in a Serve config)"
            )

    @property
    def has_key(self) -> bool:
        """Whether callers need an API key."""
        return bool(self._key)

    def check(self, headers: Headers) -> None:
        """Raise ApiError unless a request with these headers is allowed."""
        if self._key:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            is_right = hmac.compare_digest(token.strip().encode("latin-1"), os.fsencode(self._key))
            if scheme.lower() != "bearer" or not is_right:
                raise ApiError("unauthorized", "Send the API key as `Authorization: Bearer KEY`.")
        elif not self._allow_anonymous and not _is_local(headers):
            raise ApiError(
                "forbidden",
                f"Without {API_KEY} or --allow-anonymous, call the service as 127.0.0.1 or localhost, "
                "and not from another site's page.",
            )


def _is_local(headers: Headers) -> bool:
    """Return whether both the Host and the Origin are loopback.

    Any page that the user visits can make the browser call loopback, but cannot hide its name from these.
    """
    addresses = ["//" + headers.get("host", "localhost"), *headers.getlist("origin")]
    try:
        return all(is_loopback(urlsplit(address).hostname) for address in addresses)
    except ValueError:
        return False
