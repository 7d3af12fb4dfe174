// Plays a job's video on the result's clock: the original if the browser can, or else the parts of a preview.
import { address, hasKey, jobPath, request } from "./api.js";
import { $, prose } from "./dom.js";

// A span stops this long before its out point, which is the time of the first frame after it.
const LAST_FRAME_S = 0.01;
const PREFETCH_S = 60;
const KEPT_PARTS = 3;
const video = $("player");

// The video that is open: its job, the originals yet to be tried, its preview's parts, and the `source` in the element.
let film = null;
let time = 0;
let isPlaying = false;
// The spans that are being played, of which the first is the present one. The last stays once it has ended.
let spans = [];
let frameRequest = 0;

export const currentTime = () => time;

// Opens a job's video. `onTime` gets the time in seconds whenever that changes, and any span that is being played.
export function openVideo(job, file, onTime) {
  closeVideo();
  const originals = [];
  if (job.playback?.original && file) originals.push(URL.createObjectURL(file));
  // A video element cannot send the key.
  if (job.playback?.original && !hasKey()) originals.push(address(jobPath(job.id, "video")));
  film = { job, originals, onTime, parts: new Map(), source: null, isLoading: false, controller: new AbortController() };
  seek(0);
}

export function closeVideo() {
  setPlaying(false);
  film?.controller.abort();
  if (film?.originals.length) URL.revokeObjectURL(film.originals[0]);
  film = null;
  setSource(null);
}

export function seek(seconds) {
  spans = [];
  moveTo(seconds);
}

// Plays each span from its `start_s` to its `end_s`, and then pauses.
export function playSpans(chosen) {
  spans = [...chosen];
  moveTo(spans[0].start_s);
  setPlaying(true);
  const { top, bottom } = $("backdrop").getBoundingClientRect();
  if (top < 0 || bottom > innerHeight) $("viewer").scrollIntoView();
}

export function togglePlaying() {
  if (spans[0]?.hasEnded) spans = [];
  const duration = film.job.result.duration_s;
  const next = video.ended ? film.source.end : time;
  if (!isPlaying && next > duration - 2 * LAST_FRAME_S) seek(0);
  else if (!isPlaying && video.ended) seek(next);
  setPlaying(!isPlaying);
}

function setPlaying(playing) {
  isPlaying = playing;
  $("play").textContent = playing ? "Pause" : "Play";
  if (!playing) video.pause();
  else if (!film.source) moveTo(time);
  else if (!film.isLoading) video.play().catch((error) => error.name === "NotAllowedError" && setPlaying(false));
}

function setSource(url) {
  if (video.src.startsWith("blob:")) URL.revokeObjectURL(video.src);
  if (url) video.src = url;
  else video.removeAttribute("src");
  video.load();
}

function moveTo(seconds) {
  time = Math.min(Math.max(seconds, 0), film.job.result.duration_s);
  film.onTime(time, spans[0]);
  if (film.isLoading) return; // It moves on to the latest time once it has loaded.
  if (film.source && time >= film.source.start && time < film.source.end) video.currentTime = time - film.source.start;
  else load(film);
}

function fetchPart({ job, parts, controller }, part) {
  if (!parts.has(part)) {
    const fetched = request(address(jobPath(job.id, "preview.mp4"), { part }), { type: "blob", signal: controller.signal });
    fetched.catch(() => parts.delete(part));
    parts.set(part, fetched);
    if (parts.size > KEPT_PARTS) parts.delete(parts.keys().next().value);
  }
  return parts.get(part);
}

async function load(mine) {
  mine.isLoading = true;
  video.pause();
  $("previewed").hidden = mine.originals.length > 0;
  $("waiting").hidden = true;
  if (mine.originals.length) {
    mine.source = { start: 0, end: Infinity };
    return setSource(mine.originals[0]);
  }
  const starts = mine.job.playback?.part_starts_s ?? [];
  if (!starts.length) return giveUp("This file has nothing to play.");
  const part = Math.max(starts.findLastIndex((start) => start <= time), 0);
  if (!mine.parts.has(part)) showWaiting("Making a preview…");
  try {
    const blob = await fetchPart(mine, part);
    if (mine !== film) return;
    mine.source = { part, start: starts[part], end: starts[part + 1] ?? Infinity };
    setSource(URL.createObjectURL(blob));
  } catch (error) {
    if (mine === film) giveUp(`There is no preview of this stretch. ${error.message}`);
  }
}

function showWaiting(text) {
  $("waiting").replaceChildren(...prose(text));
  $("waiting").hidden = false;
}

function giveUp(text) {
  film.isLoading = false;
  film.source = null;
  setPlaying(false);
  setSource(null);
  showWaiting(text);
}

function fallBack() {
  if (!film) return;
  if (film.originals.shift()) load(film);
  else giveUp("This browser cannot play the video or its preview. The scores and downloads still work.");
}

function follow() {
  if (!film?.source || film.isLoading) return;
  const { part, start, end } = film.source;
  time = start + video.currentTime;
  const [span] = spans;
  const isLastPart = end === Infinity;
  if (span && !span.hasEnded && isPlaying && (time >= span.end_s - LAST_FRAME_S || (video.ended && isLastPart))) return endSpan(span);
  film.onTime(time, span);
  if (isPlaying && video.ended) return isLastPart ? setPlaying(false) : moveTo(end);
  if (isPlaying && time > end - PREFETCH_S && !(span?.end_s <= end) && film.prefetched !== part + 1) {
    film.prefetched = part + 1;
    fetchPart(film, part + 1);
  }
}

function endSpan(span) {
  if (spans.length > 1) {
    spans.shift();
    moveTo(spans[0].start_s);
    return setPlaying(true);
  }
  setPlaying(false);
  spans = [{ ...span, hasEnded: true }];
  moveTo(span.end_s - LAST_FRAME_S);
}

// `timeupdate` comes only four times a second, which is too few for an out point or for maps a tenth of a second apart.
function followEachFrame() {
  cancelAnimationFrame(frameRequest);
  follow();
  if (!video.paused) frameRequest = requestAnimationFrame(followEachFrame);
}

// A phone that has no full screen for elements gets the viewer over the whole window.
function setFullScreen(isFull) {
  $("viewer").classList.toggle("full", isFull);
  $("full").textContent = isFull ? "Exit full screen" : "Full screen";
  if (isFull && !document.fullscreenElement) $("viewer").requestFullscreen?.().catch(() => {});
  if (!isFull && document.fullscreenElement) document.exitFullscreen();
}

const toggleFullScreen = () => setFullScreen(!$("viewer").classList.contains("full"));

video.onloadedmetadata = () => {
  if (!video.videoWidth) return fallBack();
  $("viewer").style.setProperty("--aspect", video.videoWidth / video.videoHeight);
  $("waiting").hidden = true;
  film.isLoading = false;
  moveTo(time);
  setPlaying(isPlaying);
};
video.onerror = fallBack;
video.ontimeupdate = video.onended = follow;
// The browser's own menu and a keyboard's media keys also play, pause and seek.
video.onplay = () => {
  if (video.paused) return;
  if (spans[0]?.hasEnded) spans = [];
  setPlaying(true);
  followEachFrame();
};
video.onpause = () => video.paused && !video.ended && film && !film.isLoading && setPlaying(false);
video.onseeking = () => {
  if (!film?.source || film.isLoading) return;
  const target = film.source.start + video.currentTime;
  if (target < spans[0]?.start_s - LAST_FRAME_S || target > spans[0]?.end_s) spans = [];
};
video.onvolumechange = () => ($("mute").textContent = video.muted ? "Unmute" : "Mute");
video.onclick = $("play").onclick = togglePlaying;
video.ondblclick = $("full").onclick = toggleFullScreen;
$("mute").onclick = () => (video.muted = !video.muted);
$("viewer").onkeydown = ({ key }) => key === "Escape" && setFullScreen(false);
$("viewer").onfullscreenchange = () => document.fullscreenElement || setFullScreen(false);
