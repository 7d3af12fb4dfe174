// Draws the scores over time. The curve is also the player's timeline, and zooms in on a long video.
import { centre, gapsBetween, runsOf } from "./clips.js";
import { $, svgElement } from "./dom.js";
import { currentTime, seek, togglePlaying } from "./player.js";
import { clock } from "./words.js";

// These are in pixels. The top margin holds the moments' ranks, and the bottom one the times.
const TOP = 18;
const BOTTOM = 24;
const COLUMN = 2;
const LABEL_WIDTH = 64;
const WIDEST_CLIP = 6;
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 43200];
const TARGETS_UP_TO_ONE = /^(highlight|heat|memorability)/;
const ZOOM_STEP = 4;

let result = null;
let scoreTicks = [];
let cuts = [];
let zoom = 1;
let width = 0;
let playhead = 0;

const x = (seconds) => Math.round((10 * width * seconds) / (result.duration_s || 1)) / 10;

export function showCurve(shown, card) {
  result = shown;
  scoreTicks = scaleOf(result, card);
  cuts = [];
  zoom = 1;
  $("curve").ariaValueMax = result.duration_s;
  draw();
}

// Marks the stretches that are in the reel.
export function showCuts(segments) {
  cuts = segments;
  draw();
}

// Moves the playhead. A zoomed curve keeps it in view, unless the user has scrolled away from it.
export function showTime(seconds) {
  const { scrollLeft, clientWidth } = $("scroller");
  const isInView = (place) => place >= scrollLeft && place <= scrollLeft + clientWidth;
  const hasJumped = Math.abs(seconds - playhead) > 1;
  if (!isInView(x(seconds)) && (hasJumped || isInView(x(playhead)))) $("scroller").scrollLeft = x(seconds) - clientWidth / 2;
  playhead = seconds;
  $("now").style.transform = `translateX(${x(seconds)}px)`;
  $("curve").ariaValueNow = seconds.toFixed(1);
}

// Returns the ticks of the score's axis. It spans what the model's labels do, so that a video which hardly varies is flat.
function scaleOf({ target, usual_score: usual, clips }, card) {
  const spread = 2 * card?.trained_on.target_std || 0.5;
  const runsToOne = TARGETS_UP_TO_ONE.test(target) && usual >= 0 && usual <= 1;
  const low = clips.reduce((least, clip) => Math.min(least, clip.score), runsToOne ? 0 : usual - spread);
  const high = clips.reduce((most, clip) => Math.max(most, clip.score), runsToOne ? 1 : usual + spread);
  const rough = (high - low) / 4;
  const step = [1, 2, 2.5, 5, 10].map((one) => one * 10 ** Math.floor(Math.log10(rough))).find((one) => one >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, n) => Number(((first + n) * step).toPrecision(6)));
}

// Returns a point for each of a run's clips or, where they are crowded, for each column of them.
function columnsOf(run) {
  const columns = Map.groupBy(run.clips, (clip) => Math.floor(x(centre(clip)) / COLUMN));
  return [...columns.values()].map((clips) => {
    const scores = clips.map((clip) => clip.score);
    const mean = scores.reduce((sum, score) => sum + score) / scores.length;
    return { left: x((centre(clips[0]) + centre(clips.at(-1))) / 2), mean, low: Math.min(...scores), high: Math.max(...scores) };
  });
}

function draw() {
  if (!result || !$("scroller").clientWidth) return;
  width = zoom * $("scroller").clientWidth;
  $("curve").style.width = zoom > 1 ? `${width}px` : "";
  $("curve").classList.toggle("zoomed", zoom > 1);
  const floor = $("scroller").clientHeight - BOTTOM;
  const y = (score) => (floor - ((floor - TOP) * (score - scoreTicks[0])) / (scoreTicks.at(-1) - scoreTicks[0])).toFixed(1);
  const extent = (span) => Math.max(x(span.end_s) - x(span.start_s), COLUMN);
  const boxes = (spans, top, bottom) => spans.map((span) => `M${x(span.start_s)},${top} h${extent(span)} V${bottom} H${x(span.start_s)} Z`);

  const runs = runsOf(result.clips);
  const columns = runs.map(columnsOf);
  const lines = runs.map((run, n) => {
    const points = columns[n].map(({ left, mean }) => `${left},${y(mean)}`);
    return `M${x(run.start_s)},${y(columns[n][0].mean)} L${points.join(" ")} H${x(run.end_s)}`;
  });
  const step = TIME_STEPS.find((seconds) => x(seconds) >= LABEL_WIDTH) ?? TIME_STEPS.at(-1);
  const times = Array.from({ length: Math.floor(result.duration_s / step) + 1 }, (_, n) => n * step);
  const paths = {
    line: lines,
    area: lines.map((line, n) => `${line} V${floor} H${x(runs[n].start_s)} Z`),
    range: columns.flat().filter(({ low, high }) => high > low).map(({ left, low, high }) => `M${left},${y(low)} V${y(high)}`),
    usual: [`M0,${y(result.usual_score)} H${width}`],
    grid: [...scoreTicks.map((score) => `M0,${y(score)} H${width}`), ...times.map((time) => `M${x(time)},${floor} v8`)],
    blank: boxes(runsOf(result.clips.filter((clip) => clip.dark || clip.covered)), TOP, floor),
    gaps: boxes(gapsBetween(runs, result.duration_s), TOP, floor),
    "in-reel": boxes(cuts, floor + 1, floor + 6),
  };
  for (const [id, parts] of Object.entries(paths)) $(id).setAttribute("d", parts.join(" "));

  const timeLabel = (time) => {
    const anchor = time === 0 ? "start" : x(time) > width - LABEL_WIDTH / 3 ? "end" : "middle";
    return svgElement("text", { x: x(time), y: floor + 20, "text-anchor": anchor }, clock(time));
  };
  $("times").replaceChildren(...times.map(timeLabel));
  const labelled = scoreTicks.filter((_, n) => floor - TOP > 16 * scoreTicks.length || n % (scoreTicks.length - 1) === 0);
  $("scale").replaceChildren(...labelled.map((score) => svgElement("text", { x: "85%", y: y(score) }, score)));
  $("marks").replaceChildren(
    ...result.top_moments.flatMap((moment, rank) => [
      svgElement("rect", { x: x(moment.start_s), y: TOP, width: extent(moment), height: floor - TOP }),
      svgElement("text", { x: Math.min(Math.max(x(centre(moment)), 5), width - 5), y: TOP - 5 }, rank + 1),
    ]),
  );

  const drawn = { ...paths, marks: result.top_moments };
  for (const entry of $("legend").querySelectorAll("[data-for]")) entry.hidden = !drawn[entry.dataset.for].length;
  $("zoom-out").ariaDisabled = zoom === 1;
  $("zoom-in").ariaDisabled = !canZoomIn();
  $("zoom").hidden = zoom === 1 && !canZoomIn();
  showTime(playhead);
}

const canZoomIn = () => width < WIDEST_CLIP * result.clips.length;

function zoomBy(factor) {
  if (factor > 1 && !canZoomIn()) return;
  zoom = Math.max(zoom * factor, 1);
  draw();
  $("scroller").scrollLeft = x(playhead) - $("scroller").clientWidth / 2;
}

function seekToPointer({ clientX }) {
  seek(((clientX - $("curve").getBoundingClientRect().left) / width) * result.duration_s);
}

$("curve").onclick = seekToPointer;
$("curve").onpointermove = (event) => event.buttons === 1 && Math.abs(event.movementX) > Math.abs(event.movementY) && seekToPointer(event);
$("curve").onkeydown = (event) => {
  const step = event.shiftKey ? 1 : 5;
  const by = (seconds) => () => seek(currentTime() + seconds);
  const action = {
    ArrowLeft: by(-step),
    ArrowRight: by(step),
    PageDown: by(-result.duration_s / zoom / 10),
    PageUp: by(result.duration_s / zoom / 10),
    Home: by(-Infinity),
    End: by(Infinity),
    " ": togglePlaying,
    "+": () => zoomBy(ZOOM_STEP),
    "-": () => zoomBy(1 / ZOOM_STEP),
  }[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
};
$("zoom-in").onclick = () => zoomBy(ZOOM_STEP);
$("zoom-out").onclick = () => zoomBy(1 / ZOOM_STEP);
new ResizeObserver(() => requestAnimationFrame(draw)).observe($("chart"));
