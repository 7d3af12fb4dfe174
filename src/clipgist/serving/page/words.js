// Puts times and scores into words.
const MEMORABILITY = "Memorability is the share of people who would recognise a moment when shown it again, from 0 to 1.";
const MEANINGS = {
  highlight: "The highlight score runs from 0 to 1. It is high where something happens, and low for talk, titles and empty scenes.",
  heat: "Heat is how much viewers would watch or replay a moment. On YouTube's “most replayed” curve, a video's peak has a heat of 1.",
  lift: "Lift is how much more viewers would watch or replay a moment than the rest of its video. A lift of 0 is ordinary.",
  weighted: "The weighted score is how much viewers would replay a moment, scaled by how popular such a video is.",
  memorability: MEMORABILITY,
  memorability_long: `${MEMORABILITY} This model predicts it for a long delay.`,
  memorability_normalized: `${MEMORABILITY} This model's labels were corrected for false alarms.`,
};

// Says what a model's score means, from the name of the target that it learnt.
export const meaning = (target) =>
  MEANINGS[target] ?? "The score predicts the labels that this model learnt from, and is on their scale.";

export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// Formats a time as a player does, such as 1:05 or 1:02:05.4.
export function clock(seconds, decimals = 0) {
  const [whole, fraction] = seconds.toFixed(decimals).split(".");
  const two = (number) => String(number).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  const head = minutes >= 60 ? `${Math.floor(minutes / 60)}:${two(minutes % 60)}` : minutes;
  return `${head}:${two(whole % 60)}${fraction ? `.${fraction}` : ""}`;
}

export const inAndOut = (span, decimals) => `In ${clock(span.start_s, decimals)}, out ${clock(span.end_s, decimals)}`;

export function timeLeft(seconds) {
  if (seconds < 90) return `about ${plural(Math.max(Math.round(seconds), 1), "second")} left`;
  if (seconds < 7200) return `about ${plural(Math.round(seconds / 60), "minute")} left`;
  return `about ${plural(Math.round(seconds / 1800) / 2, "hour")} left`;
}

// Gives a clip's score and its flags.
export function scoreAndFlags(clip) {
  const flags = ["scene_cut", "dark", "covered"].filter((name) => clip[name]);
  return [clip.score.toFixed(2), ...flags].join(", ").replace("_", " ");
}
