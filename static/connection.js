// Says when the server is gone, and what its return has changed.

let awaitedChat = null;

const currentChat = () => document.querySelector("#chats [aria-current]");

document.addEventListener("htmx:ws:close", async () => {
  document.body.classList.add("offline");
  awaitedChat = currentChat();
  // A socket cannot say why it was refused. A page can, and a reload brings the sign-in form.
  const answer = await fetch("/", { method: "HEAD" }).catch(() => null);
  if (answer?.status === 401) location.reload();
});

document.addEventListener("htmx:ws:after:message:incoming", () => {
  document.body.classList.remove("offline");
  if (awaitedChat && !currentChat()) {
    document.getElementById("notice").textContent = "The server restarted, and the chat ended with it.";
  }
  awaitedChat = null;
});
