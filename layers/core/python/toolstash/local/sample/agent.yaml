agent: support
description: Answers a shop's customers about their orders.

environments:
  production:
    shop: http://127.0.0.1  # The demo puts its shop's address here.

secrets:
  shop_signing_key: {description: Signs the tokens that the shop accepts.}

caches:
  order_status: {description: Latest order lookup, ttl: 300}
  shop_jwt: {description: Bearer token for the shop, ttl: 600}

jwts:
  shop: {cache: shop_jwt, algorithm: HS256, key: shop_signing_key, claims: {iss: support}}

tools:
  get_order:
    description: Look up one order.
    parameters: &one_order
      type: object
      properties:
        order_id: {type: string, description: "Such as A1, up to A12."}
      required: [order_id]
    http:
      url: "${var:shop}/orders/{order_id}"
      headers: &signed {Authorization: "Bearer ${cache:shop_jwt}"}
    reuse: {cache: order_status}
    reads: ["order:{order_id}"]
    cost: 0.002
    tests:
      - {name: finds an order, arguments: {order_id: A1}, expect: "id == 'A1'"}

  search_products:
    description: Search the catalogue.
    parameters:
      type: object
      properties:
        query: {type: string, description: "Such as lamp, desk or oak."}
      required: [query]
    http: {url: "${var:shop}/products", headers: *signed}
    reuse: {ttl: 3600, share: environment}
    reads: []
    cost: 0.01

  track_parcel:
    description: Ask the carrier where an order's parcel is.
    parameters: *one_order
    http: {url: "${var:shop}/parcels/{order_id}", headers: *signed}
    # It declares no `reads`, so every write costs it its results.
    reuse: {ttl: 120}
    cost: 0.005

  list_orders:
    description: List the customer's orders.
    http: {url: "${var:shop}/customers/${scope:person}/orders", headers: *signed}
    # The model usually asks next where these are.
    prefetch:
      - {tool: track_parcel, arguments: "result.orders[].{order_id: @}"}

  is_late:
    description: Say whether an order is overdue.
    parameters: *one_order
    code:
      source: |
        const order = await tools.get_order({order_id: args.order_id});
        console.log(`${order.id} is ${order.state} after ${order.days_open} days`);
        return order.state === "open" && order.days_open > 5;
      tools: [get_order]
    reuse: {ttl: 60}

  cancel_order:
    description: Cancel an order.
    parameters: *one_order
    http: {method: POST, url: "${var:shop}/orders/{order_id}/cancel", headers: *signed}
    writes: ["order:{order_id}"]

  refund_order:
    description: Refund an order.
    parameters: *one_order
    http: {method: POST, url: "${var:shop}/orders/{order_id}/refund", headers: *signed}
    writes: ["order:{order_id}"]
    approval: true
