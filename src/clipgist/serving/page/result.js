// Shows a finished job: its heading, its top moments and their pictures, and the score under the playhead.
import { drawAttention, prepareAttention } from "./attention.js";
import { clipIndexAt } from "./clips.js";
import { showCurve, showTime } from "./curve.js";
import { $, element } from "./dom.js";
import { closeDownloads, showDownloads } from "./downloads.js";
import { closeVideo, openVideo, playSpans } from "./player.js";
import { clock, inAndOut, meaning, scoreAndFlags } from "./words.js";

let result = null;

// `card` is the model's, if the service still has it, and `file` is the user's own copy of the video, if the page has it.
export function showResult(job, card, file) {
  result = job.result;
  $("result").hidden = false;
  $("name").textContent = job.video;
  const asked = result.query ? `, looking for “${result.query}”` : "";
  $("score").textContent = `scores ${result.score.toFixed(2)} by ${result.model}${asked}, where ${result.usual_score.toFixed(2)} is usual`;
  $("meaning").textContent = meaning(result.target);
  $("link").href = `#job=${encodeURIComponent(job.id)}`;
  $("copy").textContent = "Copy link";
  const expiry = new Date(job.expires_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  $("expiry").textContent = `until it expires on ${expiry}, when the service deletes the video and its results`;
  $("moments").replaceChildren(...result.top_moments.map(momentButton));
  $("no-moments").hidden = result.top_moments.length > 0;
  $("no-moments").textContent = "No moment stands out from the rest of this video.";
  showPictures(result.top_moments[0] ?? result.best_clip);
  prepareAttention(result);
  showCurve(result, card);
  openVideo(job, file, follow);
  showDownloads(job);
}

export function hideResult() {
  closeVideo();
  closeDownloads();
  $("result").hidden = true;
}

function momentButton(moment, rank) {
  // Clips overlap, so the time alone would not say whose score and attention to show.
  const clipIndex = result.clips.findIndex((clip) => clip.start_s === moment.start_s && clip.end_s === moment.end_s);
  const onclick = () => {
    showPictures(moment);
    playSpans([{ start_s: moment.start_s, end_s: moment.end_s, clipIndex, rank }]);
  };
  const picture = moment.frame_image ? element("img", { src: moment.frame_image, alt: "" }) : "";
  const words = element("span", {}, inAndOut(moment, 1), " ", element("small", {}, `${result.target} ${scoreAndFlags(moment)}`));
  return element("button", { type: "button", onclick }, element("b", {}, rank + 1), " ", picture, words);
}

function showPictures(moment) {
  $("look").hidden = !moment?.frame_image;
  if ($("look").hidden) return;
  $("pictured").textContent = `A closer look at ${clock(moment.start_s)} to ${clock(moment.end_s)}`;
  $("frame").src = moment.frame_image;
  $("overlay").src = moment.overlay_image;
  $("average").src = moment.average_image;
  $("average").parentElement.hidden = moment.average_image === moment.frame_image;
}

function follow(time, span) {
  const index = span?.clipIndex ?? clipIndexAt(result.clips, time);
  const score = index < 0 ? "not scored" : `${result.target} ${scoreAndFlags(result.clips[index])}`;
  $("curve").ariaValueText = $("reading").textContent = `${clock(time, 1)} of ${clock(result.duration_s)}, ${score}`;
  [...$("moments").children].forEach((button, rank) => (button.ariaPressed = rank === span?.rank));
  showTime(time);
  drawAttention(index, time);
}

// Browsers give the clipboard only to pages on loopback or HTTPS.
$("copy").hidden = !navigator.clipboard;
$("copy").onclick = async () => {
  const copying = navigator.clipboard.writeText($("link").href);
  $("copy").textContent = await copying.then(() => "Copied", () => "Could not copy");
};
