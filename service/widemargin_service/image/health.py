"""The image's health check, since the image has no curl: the exit status is 0 if the local server is ready."""

import os
import sys
from http import HTTPStatus
from http.client import HTTPConnection

if __name__ == "__main__":
    connection = HTTPConnection("127.0.0.1", int(os.environ["WIDEMARGIN_HTTP_PORT"]))  # Unlike urllib, never a proxy.
    try:
        connection.request("GET", "/v2/health/ready")
        response = connection.getresponse()
    except OSError as error:
        sys.exit(f"the server does not answer: {error}")
    sys.exit(0 if response.status == HTTPStatus.OK else response.read().decode())
