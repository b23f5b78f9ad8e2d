// The one thing that the sidebar suggests doing now, with its reason.

import { button, element, route, row, size } from "./common.js";
import { gainOf, installRuntime } from "./fast_engine.js";
import { t, translated } from "./language.js";
import { places } from "./places.js";

export function nextStep({ residents }, fastEngine, act) {
  const { installed, own, consent, offer, problems, progress } = fastEngine;
  if (progress)
    return [
      row(
        t`Installing the fast engine`,
        translated(progress),
        button(
          t`Stop`,
          act(() => route("runtime_stop", {})),
        ),
      ),
    ];
  const isWanted = offer && !installed && !own && consent !== false;
  if (isWanted) {
    const [build] = offer.builds;
    const install = button(
      t`Install…`,
      act(() => installRuntime(offer, "auto")),
    );
    const alerts = problems.map((problem) => element("small", { className: "rllm-alert" }, translated(problem)));
    return [
      row(t`Get the fast engine`, t`${gainOf(build)} It is a download of ${size(build.bytes)}.`, install),
      ...alerts,
    ];
  }
  if (!places().length)
    return [row(t`Have a prompt written`, t`This workflow has no LLM node yet. Click in its prompt box, and press ✦.`)];
  if (!residents.length)
    return [row(t`Press Run`, t`That loads the model. If you do not have it yet, it is downloaded first.`)];
  return [row(t`Nothing to do`, t`The model is ready. It gives its memory back when ComfyUI needs it.`)];
}
