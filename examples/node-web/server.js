// An ordinary web server. All that it needs from the broker is PORT.
import { createServer } from "node:http";
import process from "node:process";
import { URL } from "node:url";

let visits = 0;

/**
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:http").ServerResponse} response
 * @returns {void}
 */
function answer(request, response) {
  const url = new URL(`http://localhost${request.url}`);
  response.setHeader("Content-Type", "text/plain; charset=utf-8");
  if (url.pathname === "/healthz") {
    response.end("ok\n");
  } else if (url.pathname === "/") {
    visits += 1;
    response.end(`Hello, ${url.searchParams.get("name") ?? "world"}. This is visit ${visits} to process ${process.pid}.\n`);
  } else {
    response.writeHead(404).end("There is no such page.\n");
  }
}

const server = createServer(answer).listen(Number(process.env.PORT ?? 8080), "127.0.0.1");

// The broker sends SIGTERM once this process has no request left.
process.on("SIGTERM", () => server.close());
