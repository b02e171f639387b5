"""moto's DynamoDB on 127.0.0.1, until the input ends. Each line of input is answered with one line of JSON.

The argument is the input of CreateTable. A line is `url`, `items`, `calls`, or an item to put.
"""

import json
import logging
import sys
import threading
from collections.abc import Iterable
from typing import Any

import boto3
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

moto = create_backend_app("dynamodb")
calls: set[str] = set()


def recording(environ: Any, start_response: Any) -> Iterable[bytes]:
    """Notes each kind of call that the function makes, and how it ended."""
    request = Request(environ, populate_request=False)
    response = Response.from_app(moto, environ, buffered=True)
    if "aws-sdk-rust" in request.user_agent.string:
        operation = request.headers["X-Amz-Target"].split(".")[-1]
        ending = "ok" if response.status_code == 200 else json.loads(response.data)["__type"].split("#")[-1]
        calls.add(f"{operation} {ending}")
    return response(environ, start_response)


def main() -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    # One request at a time: moto checks a condition and then writes, with no lock between the two.
    server = make_server("127.0.0.1", 0, recording, threaded=False)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"

    dynamodb = boto3.client("dynamodb", endpoint_url=url)
    table = dynamodb.create_table(**json.loads(sys.argv[1]))["TableDescription"]["TableName"]
    for line in sys.stdin:
        answer: object = None
        match line.strip():
            case "url":
                answer = url
            case "items":
                answer = dynamodb.scan(TableName=table)["Items"]
            case "calls":
                answer = sorted(calls)
            case item:
                dynamodb.put_item(TableName=table, Item=json.loads(item))
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
