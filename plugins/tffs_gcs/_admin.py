"""Signing URLs, and making and listing buckets."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from datetime import timedelta

from tffs.errors import AlreadyExistsError, InvalidArgumentError, NotFoundError, UnauthenticatedError
from tffs.plugin import SignOptions, Stat
from tffs_gcs._client import Client, error_for

_NO_SIGNER = (
    "Signing takes a service account: its key file, impersonated credentials, or a VM's own account with "
    "the permission iam.serviceAccounts.signBlob"
)


def sign(client: Client, bucket: str, name: str, options: SignOptions) -> str:
    signer = None if client.identity is None else client.identity.signer()
    if client.identity is None or signer is None:
        raise UnauthenticatedError(f"these credentials cannot sign a URL. {_NO_SIGNER}")
    from tffs_gcs._credentials import failure_of  # loaded, since there is an identity

    storage = client.context.import_module("google.cloud.storage")
    try:
        # The library sends nothing itself, so it needs no login of its own.
        with client.context.lock:  # on Python 3.15 it imports parts of itself here
            blob = storage.Client.create_anonymous_client().bucket(bucket).blob(name)
    except ValueError as error:
        raise InvalidArgumentError(str(error)) from None
    try:
        return str(
            blob.generate_signed_url(
                expiration=timedelta(seconds=options.expires),
                method=options.method,
                version="v4",
                api_access_endpoint=client.public_endpoint,
                credentials=signer,
                query_parameters={"userProject": client.user_project} if client.user_project else None,
            )
        )
    except Exception as error:
        failure = failure_of(error, "could not sign the URL", _NO_SIGNER, client.identity.request)
    raise failure


def make_bucket(client: Client, bucket: str, project: str | None, location: str | None) -> None:
    project = _project(client, project, "a new bucket")
    resource = {"name": bucket, "location": location} if location else {"name": bucket}
    target = client.target("/storage/v1/b", {"project": project})
    response = client.send("POST", target, {"Content-Type": "application/json"}, [json.dumps(resource).encode()])
    body = response.read()
    if response.status == 409:
        raise AlreadyExistsError("a bucket has this name already; names are shared by all of GCS")
    if response.status == 404:
        raise NotFoundError(f"there is no project {project!r}. Check the name")
    if not 200 <= response.status < 300:
        raise error_for(response.status, body, None, response.headers)


def list_buckets(client: Client, project: str | None) -> Iterator[Stat]:
    query = {"project": _project(client, project, "a list of buckets"), "fields": "items(name),nextPageToken"}
    try:
        yield from (Stat(path=item["name"], is_dir=True) for item in client.items("/storage/v1/b", query))
    except NotFoundError:
        raise NotFoundError(f"there is no project {query['project']!r}. Check the name") from None


def _project(client: Client, given: str | None, purpose: str) -> str:
    project = given or os.environ.get("GOOGLE_CLOUD_PROJECT")
    if client.identity is None:
        return project or "emulator"
    if not (project := project or client.identity.project()):
        raise InvalidArgumentError(f"{purpose} needs a project; name one, or set GOOGLE_CLOUD_PROJECT")
    return project
