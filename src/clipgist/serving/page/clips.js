// Looks up a result's clips, which are in order of time and may overlap.
const SLACK_S = 0.05;

export const centre = (clip) => (clip.start_s + clip.end_s) / 2;

// Returns the index of the clip that covers a time and whose middle is nearest to it, or -1 if none covers it.
export function clipIndexAt(clips, time) {
  let low = 0;
  let high = clips.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (centre(clips[middle]) <= time) low = middle + 1;
    else high = middle;
  }
  const covers = (n) => clips[n] && clips[n].start_s - SLACK_S <= time && time <= clips[n].end_s + SLACK_S;
  const distance = (n) => Math.abs(centre(clips[n]) - time);
  return [low, low - 1].filter(covers).sort((a, b) => distance(a) - distance(b))[0] ?? -1;
}

// Groups clips into runs that have no unscored time within them. Each run has `start_s`, `end_s` and `clips`.
export function runsOf(clips) {
  const runs = [];
  for (const clip of clips) {
    if (!(clip.start_s <= runs.at(-1)?.end_s + SLACK_S)) runs.push({ start_s: clip.start_s, end_s: 0, clips: [] });
    const run = runs.at(-1);
    run.clips.push(clip);
    run.end_s = Math.max(run.end_s, clip.end_s);
  }
  return runs;
}

// Returns the stretches of a video that no run covers.
export function gapsBetween(runs, duration) {
  const ends = [0, ...runs.map((run) => run.end_s)];
  const gaps = ends.map((end, n) => ({ start_s: end, end_s: runs[n]?.start_s ?? duration }));
  return gaps.filter((gap) => gap.end_s - gap.start_s > SLACK_S);
}
