// The sidebar's engines. One that works is enough, so the others are a fault only when none does.

import { makeReport } from "./bug_report.js";
import { button, element, route, row } from "./common.js";
import { t, translated } from "./language.js";

export async function engineRows(act) {
  const { engines } = await route("engines");
  const engineRow = ({ name, state }) => row(name, translated(state));
  const ready = engines.filter((engine) => engine.ready);
  const others = engines.filter((engine) => !engine.ready).map(engineRow);
  const report = element("div", { className: "rllm-row" }, button(t`Test and make a report…`, act(makeReport)));
  if (!ready.length)
    return [element("p", { className: "rllm-alert" }, t`No engine works on this machine.`), ...others, report];
  const summary = element("summary", {}, t`Engines that this machine does without`);
  const unused = others.length ? [element("details", { className: "rllm-unused" }, summary, ...others)] : [];
  return [...ready.map(engineRow), ...unused, report];
}
