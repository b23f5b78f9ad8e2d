"""One way onto the network for listings and downloads, so that both have the same proxy and certificates."""

import ssl
from typing import Any

import requests
from requests.adapters import HTTPAdapter


class _SystemTrust(HTTPAdapter):
    """Trusts the system's certificates and `SSL_CERT_FILE`, besides those that requests adds."""

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, **options, ssl_context=ssl.create_default_context())

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        if proxy not in self.proxy_manager:
            options["ssl_context"] = ssl.create_default_context()
        return super().proxy_manager_for(proxy, **options)


def new_session() -> requests.Session:
    session = requests.Session()
    session.mount("https://", _SystemTrust())
    return session
