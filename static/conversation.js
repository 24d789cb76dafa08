// Keeps the address, the title and the scroll position in step with the conversation.

const scroller = document.getElementById("scroller");

function followAddress() {
  const current = document.querySelector("#chats [aria-current]");
  const path = current?.pathname ?? "/";
  if (location.pathname !== path) history.replaceState(null, "", path);
  const title = current ? `${current.textContent} · splitsecond` : "splitsecond";
  if (document.title !== title) document.title = title;
}

// The page follows a growing reply until the reader scrolls up, and again from the bottom.
let following = true;
let lastTop = 0;

scroller.addEventListener("scroll", () => {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  if (scrollHeight - scrollTop - clientHeight < 4) following = true;
  else if (scrollTop < lastTop) following = false;
  lastTop = scrollTop;
});

const growth = new ResizeObserver(() => {
  if (following) scroller.scrollTop = scroller.scrollHeight;
});
growth.observe(scroller);
growth.observe(document.getElementById("turns"));

document.addEventListener("htmx:ws:after:message:outgoing", ({ detail }) => {
  if (detail.message.values.action === "send") following = true;
});
document.addEventListener("htmx:ws:after:message:incoming", followAddress);
