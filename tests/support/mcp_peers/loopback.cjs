// Preloaded into the peers that have no setting for their host, so that they listen on loopback alone.
const dns = require("node:dns");
const { Server } = require("node:net");

const HOST = "127.0.0.1";
const { listen } = Server.prototype;
const { lookup } = dns;

Server.prototype.listen = function (port, ...rest) {
  // With a host, Node binds only after a lookup, and the conformance suite asks for its port at once.
  dns.lookup = (_host, _options, found) => found(null, [{ address: HOST, family: 4 }]);
  try {
    return listen.call(this, Number(port), HOST, ...rest);
  } finally {
    dns.lookup = lookup;
  }
};
