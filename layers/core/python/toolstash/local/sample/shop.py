"""A slow little shop that checks its callers' tokens and counts their requests."""

import json
import secrets
import time
from typing import Any
from urllib.parse import parse_qs, urlsplit

import jwt

from toolstash.local.loopback import Request, Response

SECONDS_PER_REQUEST = 0.3
ORDER_IDS = [f"A{number}" for number in range(1, 13)]
CUSTOMERS = {f"user-{number + 1}": ORDER_IDS[number::4] for number in range(4)}
PRODUCTS = ["oak desk", "pine desk", "desk lamp", "floor lamp", "oak shelf", "wool rug"]
_STATE_AFTER = {"cancel": "cancelled", "refund": "refunded"}


class Shop:
    def __init__(self) -> None:
        self.signing_key = secrets.token_urlsafe(32)
        self.requests: list[str] = []
        self._orders: dict[str, dict[str, Any]] = {
            order_id: {"id": order_id, "state": "open", "item": PRODUCTS[index % 6], "days_open": index + 1}
            for index, order_id in enumerate(ORDER_IDS)
        }

    def answer(self, request: Request) -> Response:
        self.requests.append(request.target)
        time.sleep(SECONDS_PER_REQUEST)
        status, body = self._route(request) if self._is_signed(request) else (401, {"error": "Bad token."})
        return Response(status, [("Content-Type", "application/json")], json.dumps(body).encode())

    def _is_signed(self, request: Request) -> bool:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        try:
            jwt.decode(token, self.signing_key, ["HS256"], issuer="support")
        except jwt.InvalidTokenError:
            return False
        return True

    def _route(self, request: Request) -> tuple[int, object]:
        url = urlsplit(request.target)
        match request.method, url.path.split("/")[1:]:
            case "GET", ["products"]:
                query = parse_qs(url.query).get("query", [""])[0].lower()
                return 200, {"products": [product for product in PRODUCTS if query in product]}
            case "GET", ["customers", customer, "orders"]:
                return 200, {"orders": CUSTOMERS.get(customer, [])}
            case "GET", ["orders", order_id] if order_id in self._orders:
                return 200, self._orders[order_id]
            case "POST", ["orders", order_id, action] if order_id in self._orders and action in _STATE_AFTER:
                self._orders[order_id]["state"] = _STATE_AFTER[action]
                return 200, self._orders[order_id]
            case "GET", ["parcels", order_id] if order_id in self._orders:
                if order_id == ORDER_IDS[-1]:
                    return 503, {"error": "The carrier isn't answering."}
                return 200, {"order": order_id, "at": "depot", "days_to_go": 2}
        return 404, {"error": "No such order."}
