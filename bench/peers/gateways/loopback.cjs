// Portkey listens on every interface, without a password, and has no setting for that.
const { Server } = require("node:net");
const { listen } = Server.prototype;
Server.prototype.listen = function (port, _host, ...rest) {
  return listen.call(this, port, "127.0.0.1", ...rest);
};
