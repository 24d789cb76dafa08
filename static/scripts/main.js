// The server draws the page. These add what only a browser can know or do.

import "./announcer.js";
import "./composer.js";
import "./confidence.js";
import "./copying.js";
import "./dialogs.js";
import "./formulas.js";
import "./highlighting.js";
import "./inspector.js";
import "./gap-chart.js"; // It must follow the inspector, which marks the reply on each frame.
import "./offers.js";
import "./read-ahead.js"; // It must follow the outbox, whose state it reads on each frame.
import "./reasoning.js";
import "./scrolling.js";
import "./selection.js";
import "./sidebar.js";
import "./tab.js";
import "./thinking.js";
import "./turns.js";

import { restore } from "./draft.js";
import { takeOver } from "./draft-store.js";
import { carriedNotice, isRedirecting } from "./memory.js";
import { notify } from "./notice.js";
import { resume } from "./outbox.js";
import { isNewChat, lastReply } from "./page.js";

if (carriedNotice) notify(carriedNotice, () => !lastReply());
if (!isRedirecting) {
  takeOver(isNewChat(), (left) => {
    restore(left);
    resume(left.outbox);
  });
}
