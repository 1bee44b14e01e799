// A key's images: the runs side by side, and one slider for the step.

// `byRun` has each run's images, if it has any. `draw` takes the runs to show, each with its name.
function galleryOf(key, byRun) {
  const steps = [...new Set(byRun.flatMap((images) => images?.shown.map(([step]) => step) ?? []))].sort((a, b) => a - b);
  const last = steps.length - 1;
  const slider = html("input", { type: "range", min: 0, max: last, value: last, ariaLabel: `Step of ${key}` });
  const position = html("output", {});
  const isThinned = byRun.some((images) => images && images.shown.length < images.logged);
  const note = html("small", {}, isThinned ? "The page holds only some of the logged steps." : "");
  const tiles = html("div", { className: "tiles" });
  const figure = html("figure", {}, html("figcaption", {}, key), html("div", { className: "steps" }, slider, position, note), tiles);

  // Runs may log at different steps, so each shows its latest image up to the slider's step.
  const tileOf = ({ run, name }, step) => {
    const found = byRun[run].shown.findLast(([own]) => own <= step);
    if (!found) return html("div", {}, name, html("small", {}, " has none yet"));
    const picture = html("img", { src: `data:image/png;base64,${found[1]}`, alt: `${key} of ${name.textContent} at step ${found[0]}` });
    return html("div", {}, picture, name, html("small", {}, ` @ ${found[0]}`));
  };
  const draw = (runs) => {
    const step = steps[slider.valueAsNumber];
    position.value = step === undefined ? "" : `step ${step}`;
    tiles.replaceChildren(...runs.filter(({ run }) => byRun[run]).map((run) => tileOf(run, step)));
    slider.oninput = () => draw(runs);
  };
  return { key, figure, draw };
}
