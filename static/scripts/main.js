// The server draws the page. These add what only a browser can know or do.

import "./announcer.js";
import "./composer.js";
import "./copying.js";
import "./dialogs.js";
import "./gap-chart.js";
import "./inspector.js";
import "./reasoning.js";
import "./scrolling.js";
import "./selection.js";
import "./sidebar.js";
import "./turns.js";
