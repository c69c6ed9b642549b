"""What google-cloud-storage does for the driver: signing URLs and making buckets. Imported on use."""

from __future__ import annotations

import os
from datetime import timedelta

import google.api_core.exceptions
import google.auth.credentials
import google.auth.exceptions
import requests
from google.cloud import storage

from tffs.errors import AlreadyExistsError, InvalidArgumentError, UnauthenticatedError, UnreachableError
from tffs.plugin import SignOptions
from tffs_gcs._client import Client, error_for

_NO_SIGNER = (
    "signing a URL takes a service account: its key file, impersonated credentials, or a VM's own account with "
    "the permission iam.serviceAccounts.signBlob"
)


def sign(client: Client, bucket: str, name: str, options: SignOptions) -> str:
    credentials = None if client.identity is None else client.identity.credentials()
    if isinstance(credentials, google.auth.credentials.Signing):
        through_iam = {}
    elif credentials is not None and getattr(credentials, "service_account_email", None):
        through_iam = {"service_account_email": credentials.service_account_email, "access_token": credentials.token}
    else:
        raise UnauthenticatedError(_NO_SIGNER)
    try:
        url: str = (
            _library(client, None)
            .bucket(bucket)
            .blob(name)
            .generate_signed_url(
                expiration=timedelta(seconds=options.expires),
                method=options.method,
                version="v4",
                api_access_endpoint=client.endpoint,
                credentials=credentials,
                query_parameters={"userProject": client.user_project} if client.user_project else None,
                **through_iam,
            )
        )
    except google.auth.exceptions.GoogleAuthError as error:
        raise UnauthenticatedError(f"{_NO_SIGNER} ({error})") from None
    except ValueError as error:
        raise InvalidArgumentError(str(error)) from None
    return url


def make_bucket(client: Client, bucket: str, project: str | None, location: str | None) -> None:
    project = project or os.environ.get("GOOGLE_CLOUD_PROJECT")
    if client.identity is None:
        project = project or "emulator"
    elif not (project := project or client.identity.project()):
        raise InvalidArgumentError("a new bucket needs a project; name one, or set GOOGLE_CLOUD_PROJECT")
    try:
        _library(client, project).create_bucket(bucket, location=location, timeout=client.context.timeout, retry=None)
    except google.api_core.exceptions.Conflict:
        raise AlreadyExistsError("a bucket has this name already; names are shared by all of GCS") from None
    except google.api_core.exceptions.GoogleAPICallError as error:
        raise error_for(int(error.code or 500), str(error.message).encode()) from None
    except requests.RequestException as error:
        raise UnreachableError(f"cannot connect to {client.endpoint} ({type(error).__name__})") from None
    except ValueError as error:
        raise InvalidArgumentError(str(error)) from None


def _library(client: Client, project: str | None) -> storage.Client:
    anonymous = google.auth.credentials.AnonymousCredentials()  # type: ignore[no-untyped-call]
    credentials = anonymous if client.identity is None else client.identity.credentials()
    return storage.Client(project=project, credentials=credentials, client_options={"api_endpoint": client.endpoint})
