"""Checks an object-storage address that a job names against the prefixes that the operator has listed."""

from clipgist import storage
from clipgist.messages import strerror
from clipgist.serving.refusals import ApiError
from clipgist.serving.uploads import too_large
from clipgist.settings.serve import ServiceSettings


def find_source(address: str, settings: ServiceSettings) -> storage.Entry:
    """Return the object at an address. Nothing is asked of any store unless the address is allowed.

    Raises:
        ApiError: The address is not allowed, or has no object, or one that is too large.
    """
    if not settings.allow_source:
        raise ApiError("forbidden_source", "This service takes only uploads: it was given no --allow-source.")
    is_listed = any(address.startswith(f"{prefix}/") for prefix in settings.allow_source)
    # Some stores and proxies resolve these, which could lead out of the prefix.
    parts = address.partition("://")[2].replace("\\", "/").split("/")
    is_plain = address.isprintable() and not {"", ".", ".."} & set(parts)
    if not (is_listed and is_plain) or address.startswith(f"{settings.jobs}/"):
        raise ApiError("forbidden_source")
    try:
        entry = storage.stat(address)
    except OSError as error:
        raise ApiError("unavailable", f"{address} cannot be read: {strerror(error)}.") from error
    if entry is None:
        raise ApiError("unusable_video", f"{address}: there is no such file")
    if entry.size > settings.max_upload_mb * 1e6:
        raise too_large(settings)
    return entry
