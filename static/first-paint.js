// Measures Enter to the reply's first painted text, on this browser's clock, and tells the server.

export function reportFirstPaint(reply, sentAt, connection) {
  const watching = new AbortController();
  const { signal } = watching;

  function look() {
    const article = document.getElementById(`reply-${reply}`);
    if (!article || document.hidden) return watching.abort();
    if (article.querySelector("[data-text]").textContent.trim()) {
      document.removeEventListener("htmx:ws:after:message:incoming", look);
      // An animation frame runs just before a paint, so a task that it starts runs just after.
      requestAnimationFrame(() => setTimeout(report));
    } else if (["done", "stopped", "failed"].includes(article.dataset.state)) {
      watching.abort();
    }
  }

  function report() {
    if (signal.aborted) return;
    const on_screen_ms = performance.now() - sentAt;
    connection.socket.send(JSON.stringify({ action: "painted", reply, on_screen_ms }));
    watching.abort();
  }

  // A hidden tab paints nothing, and a lost socket delays it: the figure then stays unknown.
  document.addEventListener("visibilitychange", () => watching.abort(), { signal });
  document.addEventListener("htmx:ws:close", () => watching.abort(), { signal });
  document.addEventListener("htmx:ws:after:message:incoming", look, { signal });
  look();
}
