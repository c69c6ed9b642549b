"""Requests spelt out, for what Google's client will not send or does not show."""

from urllib.parse import urlencode

import urllib3


class Raw:
    def __init__(self, server):
        self._server = server
        self._pool = urllib3.PoolManager(maxsize=16, retries=False, timeout=20)

    def close(self):
        self._pool.clear()

    def send(self, method, url, **options):
        return self._pool.request(method, url, decode_content=False, **options)

    def call(self, method, path, *, root="", headers=None, body=None, json=None, stream=False, **query):
        url = f"{self._server.endpoint}{root}/storage/v1/b/{self._server.bucket}{path}?{urlencode(query)}"
        return self.send(method, url, headers=headers, body=body, json=json, preload_content=not stream)

    def download(self, name, **options):
        return self.call("GET", f"/o/{name}", root="/download", alt="media", **options)

    def upload(self, name, data, **options):
        return self.call("POST", "/o", root="/upload", uploadType="media", name=name, body=data, **options)

    def start(self, name, **options):
        return self.call("POST", "/o", root="/upload", uploadType="resumable", name=name, **options).headers["location"]

    def chunk(self, session, content_range, data=b"", headers=()):
        return self.send(
            "PUT", session, body=data, headers={"Content-Range": f"bytes {content_range}", **dict(headers)}
        )

    def pages(self, **query):
        pages = [self.call("GET", "/o", **query).json()]
        while token := pages[-1].get("nextPageToken"):
            pages.append(self.call("GET", "/o", pageToken=token, **query).json())
        return pages
