// The first of several runs starts at once. Told that more are coming, its writer waits to write for them too.
import { app } from "../../scripts/app.js";
import { route } from "./common.js";
import { places } from "./places.js";

export function announceBatches() {
  const queuePrompt = app.queuePrompt.bind(app);
  const announce = (is_under_way) => route("queueing", { is_under_way }).catch(() => {}); // the runs work without it
  app.queuePrompt = async (number, count = 1, ...more) => {
    if (count < 2 || !places().length) return queuePrompt(number, count, ...more);
    await announce(true);
    return queuePrompt(number, count, ...more).finally(() => announce(false));
  };
}
