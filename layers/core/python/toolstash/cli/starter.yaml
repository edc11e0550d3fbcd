# Every field is described in docs/agent-file.md.
agent: starter

# A longer result reaches a model as a preview, and the model reads on with `read_result`.
for_models:
  result_chars: 20000

tools:
  # A tool in JavaScript, which needs no network. Call it twice, and the second call is a hit.
  shipping_quote:
    description: Quote the price of shipping a parcel.
    parameters:
      type: object
      properties:
        kilograms: {type: number, exclusiveMinimum: 0}
        express: {type: boolean, default: false}
      required: [kilograms]
      additionalProperties: false
    code:
      source: |
        const cents = 490 + Math.ceil(args.kilograms) * (args.express ? 250 : 110);
        return {cents, quoted_at: new Date().toISOString()};
    reuse: {ttl: 300}
    tests:
      - name: two kilograms cost 7.10
        arguments: {kilograms: 2}
        expect: cents == `710`

  # To call your own API, start from these two. Cancelling an order drops what is stored about it.
  #
  # get_order:
  #   description: Look up one order.
  #   parameters: &order
  #     type: object
  #     properties: {order_id: {type: string}}
  #     required: [order_id]
  #   http:
  #     url: "https://api.shop.example/orders/{order_id}"
  #   reuse: {ttl: 300}
  #   reads: ["order:{order_id}"]
  #
  # cancel_order:
  #   description: Cancel an order.
  #   parameters: *order
  #   http:
  #     method: POST
  #     url: "https://api.shop.example/orders/{order_id}/cancel"
  #   writes: ["order:{order_id}"]
  #   approval: true
