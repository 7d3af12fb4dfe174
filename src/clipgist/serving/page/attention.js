// Draws a clip's attention over the video, and a bar for each frame that the model saw of it.
import { $, element } from "./dom.js";
import { seek } from "./player.js";

const RAISES = [235, 50, 20];
const LOWERS = [20, 100, 235];
const OPACITY = 0.65;

let result = null;
// The effect that gets the full colour, in a model whose clips share one scale.
let strongest = 1;
let clipWithBars = null;

const isSigned = () => result.attention_kind === "contribution";
const isGaze = () => result.attention_kind === "gaze";

// Returns each picture's cells as one list. Signed shares become distances from the usual.
function effects(clip) {
  const usual = isSigned() ? result.usual_score / clip.spatial.flat(2).length : 0;
  return clip.spatial.map((rows) => rows.flat().map((value) => value - usual));
}

const peak = (clip) => effects(clip).flat().reduce((most, effect) => Math.max(most, Math.abs(effect)), 0) || 1e-9;

export function prepareAttention(shown) {
  result = shown;
  if (!isGaze() && !result.attention_by_frame) {
    const peaks = result.clips.map(peak).sort((a, b) => a - b);
    strongest = peaks[Math.floor(0.9 * (peaks.length - 1))];
  }
  const kinds = { "by-frame": result.attention_by_frame, signed: isSigned(), gaze: isGaze(), cropped: result.attention_crop < 1 };
  for (const kind of Object.entries(kinds)) $("result").classList.toggle(...kind);
  $("shown").textContent = isGaze() ? "Predicted gaze" : "Attention";
  $("cells").style.setProperty("--crop", result.attention_crop);
  $("cells").height = result.clips[0].spatial[0].length;
  $("cells").width = result.clips[0].spatial[0][0].length;
  $("show").checked ||= result.attention_kind === "attention";
  $("cells").hidden = !$("show").checked;
}

// Draws the attention of the clip at `index`, as it is at `time`. With an index of -1, there is none.
export function drawAttention(index, time) {
  const clip = result.clips[index];
  const { width, height } = $("cells");
  const context = $("cells").getContext("2d");
  if (!clip) {
    clipWithBars = null;
    $("frames").replaceChildren();
    return context.clearRect(0, 0, width, height);
  }
  let cells;
  if (isGaze()) cells = gazeCells(index, time);
  else if (result.attention_by_frame) cells = frameCells(clip, time);
  else cells = effects(clip)[0].map((effect) => effect / strongest);
  const pixels = cells.flatMap((cell) => [...(cell >= 0 ? RAISES : LOWERS), 255 * OPACITY * Math.min(Math.abs(cell), 1)]);
  context.putImageData(new ImageData(Uint8ClampedArray.from(pixels), width), 0, 0);
}

// Fades from one clip's map to its neighbour's, each scaled to its own peak.
function gazeCells(index, time) {
  const clip = result.clips[index];
  const [seen] = clip.times_s;
  const other = result.clips[index + (time < seen ? -1 : 1)] ?? clip;
  const share = Math.min(Math.max((time - seen) / (other.times_s[0] - seen || Infinity), 0), 1);
  const [near, far] = [clip, other].map((one) => one.spatial[0].flat());
  const [nearPeak, farPeak] = [clip, other].map(peak);
  return near.map((cell, n) => ((1 - share) * cell) / nearPeak + (share * far[n]) / farPeak);
}

// Marks the nearest frame that the model saw, and returns its cells as shares of the clip's strongest.
function frameCells(clip, time) {
  if (clipWithBars !== clip) $("frames").replaceChildren(...clip.times_s.map((_, step) => frameBar(clip, step)));
  clipWithBars = clip;
  const distances = clip.times_s.map((seen) => Math.abs(seen - time));
  const nearest = distances.indexOf(Math.min(...distances));
  [...$("frames").children].forEach((bar, step) => bar.setAttribute("aria-current", step === nearest));
  const top = peak(clip);
  return effects(clip)[nearest].map((weight) => weight / top);
}

function frameBar(clip, step) {
  const weight = clip.temporal[step];
  const title = `${clip.times_s[step].toFixed(1)} s: ${Math.round(100 * weight)}% of the attention`;
  const bar = element("button", { title, ariaLabel: title, onclick: () => seek(clip.times_s[step] + 0.001) });
  bar.style.setProperty("--share", `${(100 * weight) / Math.max(...clip.temporal)}%`);
  return bar;
}

$("show").onchange = ({ target }) => ($("cells").hidden = !target.checked);
