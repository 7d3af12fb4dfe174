// The player, the curve under it, the top moments and the attention.
export const $ = (id) => document.getElementById(id);

const RAISES = [235, 50, 20], LOWERS = [20, 100, 235], OPACITY = 0.65;
const player = $("player");
let result = null, strongest = 1, time = 0, barsOf = null;

export function clock(seconds) {
  const whole = Math.round(seconds), two = (n) => String(n).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  return `${minutes >= 60 ? `${Math.floor(minutes / 60)}:${two(minutes % 60)}` : minutes}:${two(whole % 60)}`;
}

const centre = (clip) => (clip.start_s + clip.end_s) / 2;
const isSigned = () => result.attention_kind === "contribution";
const isGaze = () => result.attention_kind === "gaze";
// For each picture, its cells in one list. Signed shares become distances from the usual.
const effects = (clip) => {
  const usual = isSigned() ? result.usual_score / clip.spatial.flat(2).length : 0;
  return clip.spatial.map((rows) => rows.flat().map((value) => value - usual));
};
const peak = (clip) => effects(clip).flat().reduce((most, effect) => Math.max(most, Math.abs(effect)), 0);
const flagsOf = (clip) => ["scene_cut", "dark", "covered"].filter((name) => clip[name]).map((name) => name.replace("_", " "));
const described = (clip) => [clip.score.toFixed(2), ...flagsOf(clip)].join(", ");
const nearest = (times) => times.reduce((best, t, n) => (Math.abs(t - time) < Math.abs(times[best] - time) ? n : best), 0);

export function hideResult() {
  $("result").hidden = true;
  player.pause();
}

export function showResult(answer, file) {
  result = answer;
  const peaks = result.clips.map(peak).sort((a, b) => a - b);
  strongest = peaks[Math.floor(0.9 * (peaks.length - 1))] || 1;
  $("result").classList.toggle("by-frame", result.attention_by_frame);
  $("result").classList.toggle("signed", isSigned());
  $("result").classList.toggle("gaze", isGaze());
  $("shown").textContent = isGaze() ? "Predicted gaze" : "Attention";
  $("result").classList.toggle("cropped", result.attention_crop < 1);
  $("cells").style.setProperty("--crop", result.attention_crop);
  $("cells").height = result.clips[0].spatial[0].length;
  $("cells").width = result.clips[0].spatial[0][0].length;
  $("show").checked ||= result.attention_by_frame;
  $("cells").hidden = !$("show").checked;
  URL.revokeObjectURL(player.src);
  $("screen").hidden = false;
  $("unplayable").hidden = true;
  player.src = URL.createObjectURL(file);
  $("name").textContent = file.name;
  $("score").textContent = `scores ${result.score.toFixed(2)}, where ${result.usual_score.toFixed(2)} is usual`;
  drawCurve();
  $("moments").replaceChildren(...result.top_moments.map(momentButton));
  const best = result.best_clip;
  $("no-moments").hidden = !best;
  $("no-moments").textContent = best ? `No moment stands out. The pictures are of ${clock(best.start_s)} to ${clock(best.end_s)}.` : "";
  choose(0);
  follow(0);
  $("result").hidden = false;
}

function drawCurve() {
  const scores = result.clips.map((clip) => clip.score), low = Math.min(...scores), high = Math.max(...scores);
  const ys = scores.map((score) => (high > low ? 92 - (86 * (score - low)) / (high - low) : 50));
  const points = result.clips.map((clip, n) => `${(1000 * centre(clip)) / result.duration_s},${ys[n]}`);
  const line = `M0,${ys[0]} L${points.join(" ")} 1000,${ys.at(-1)}`;
  $("line").setAttribute("d", line);
  $("area").setAttribute("d", `${line} V100 H0 Z`);
  const x = (seconds) => (1000 * seconds) / result.duration_s;
  const blank = result.clips.filter((clip) => clip.dark || clip.covered);
  $("blank").setAttribute("d", blank.map((clip) => `M${x(clip.start_s)},0 H${x(clip.end_s)} V100 H${x(clip.start_s)} Z`).join(" "));
  $("curve").setAttribute("aria-valuemax", result.duration_s);
}

function momentButton(moment, rank) {
  const button = document.createElement("button"), score = document.createElement("small");
  score.textContent = described(moment);
  button.append(`${clock(moment.start_s)} `, score);
  button.onclick = () => {
    choose(rank);
    seek(moment.start_s);
  };
  return button;
}

function choose(rank) {
  [...$("moments").children].forEach((button, n) => button.setAttribute("aria-pressed", n === rank));
  const pictured = result.top_moments[rank] ?? result.best_clip;
  $("frame").src = pictured.frame_image;
  $("overlay").src = pictured.overlay_image;
  $("average").parentElement.hidden = pictured.average_image === pictured.frame_image;
  $("average").src = pictured.average_image;
}

function seek(seconds) {
  follow(Math.min(Math.max(seconds, 0), result.duration_s));
  player.currentTime = time;
}

function follow(seconds) {
  time = seconds;
  const clip = result.clips[nearest(result.clips.map(centre))];
  for (const end of ["x1", "x2"]) $("now").setAttribute(end, (1000 * time) / result.duration_s);
  $("reading").textContent = `${clock(time)} of ${clock(result.duration_s)}, predicted ${result.target} ${described(clip)}`;
  $("curve").setAttribute("aria-valuenow", time);
  $("curve").setAttribute("aria-valuetext", $("reading").textContent);
  const cells = isGaze() ? gazeNow(clip) : result.attention_by_frame ? followFrames(clip) : effects(clip)[0].map((effect) => effect / strongest);
  const pixels = cells.flatMap((cell) => [...(cell >= 0 ? RAISES : LOWERS), 255 * OPACITY * Math.min(Math.abs(cell), 1)]);
  $("cells").getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(pixels), $("cells").width), 0, 0);
}

// Fades from one map to the next, each scaled to its own peak.
function gazeNow(clip) {
  const other = result.clips[result.clips.indexOf(clip) + (time < clip.times_s[0] ? -1 : 1)] ?? clip;
  const share = Math.min(Math.max((time - clip.times_s[0]) / (other.times_s[0] - clip.times_s[0] || Infinity), 0), 1);
  const [near, far] = [clip, other].map((one) => one.spatial[0].flat()), [nearTop, farTop] = [clip, other].map(peak);
  return near.map((cell, n) => ((1 - share) * cell) / nearTop + (share * far[n]) / farTop);
}

// Marks the nearest frame that the model saw, and gives its cells as shares of the clip's strongest.
function followFrames(clip) {
  if (barsOf !== clip) $("frames").replaceChildren(...clip.times_s.map((_, step) => frameBar(clip, step)));
  barsOf = clip;
  const now = nearest(clip.times_s), top = peak(clip) || 1;
  [...$("frames").children].forEach((bar, step) => bar.setAttribute("aria-current", step === now));
  return effects(clip)[now].map((weight) => weight / top);
}

function frameBar(clip, step) {
  const bar = document.createElement("button"), weight = clip.temporal[step];
  bar.title = bar.ariaLabel = `${clip.times_s[step].toFixed(1)} s: ${Math.round(100 * weight)}% of the attention`;
  bar.style.setProperty("--share", `${(100 * weight) / Math.max(...clip.temporal)}%`);
  bar.onclick = () => seek(clip.times_s[step] + 0.001);
  return bar;
}

// `timeupdate` comes only four times a second, which is too few for maps a tenth of a second apart.
function keepUp() {
  follow(player.currentTime);
  if (!player.paused) requestAnimationFrame(keepUp);
}

function cannotPlay() {
  $("screen").hidden = true;
  $("unplayable").hidden = false;
}

player.ontimeupdate = () => follow(player.currentTime);
player.onplay = keepUp;
player.onerror = cannotPlay;
player.onloadedmetadata = () =>
  player.videoWidth ? $("screen").style.setProperty("--aspect", player.videoWidth / player.videoHeight) : cannotPlay();
$("show").onchange = ({ target }) => ($("cells").hidden = !target.checked);
$("curve").onpointerdown = $("curve").onpointermove = (event) => {
  const { left, width } = $("curve").getBoundingClientRect();
  if (event.buttons) seek(((event.clientX - left) / width) * result.duration_s);
};
$("curve").onkeydown = ({ key }) => {
  const step = { ArrowLeft: -5, ArrowRight: 5 }[key];
  if (step) seek(time + step);
};
