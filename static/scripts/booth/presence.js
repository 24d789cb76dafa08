// An unattended screen stays awake, and keeps telling the server that it is alive.

import { act, onOpen } from "../socket.js";

const BEAT_MS = 5000;

// Sending is also how a page finds out that its socket died while the machine slept. A
// hidden page falls silent, so that a kiosk opens it again.
const beat = () => document.hidden || act({ action: "beat" });

onOpen(beat);
setInterval(beat, BEAT_MS);

// The lock is lost whenever the page is hidden. Over plain HTTP, only the laptop itself has one.
const stayAwake = () => document.hidden || navigator.wakeLock?.request("screen").catch(() => {});

stayAwake();
document.addEventListener("visibilitychange", stayAwake);
