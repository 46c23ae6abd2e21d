// The end of a job's output, which is read again for as long as its dialog is open.

import { Feed, read } from "./daemon.js";
import { empty, find, h, name, onClick, show } from "./dom.js";

const STREAMS = { stdout: "Standard output", stderr: "Standard error" };

const [dialog, answer] = [find("#logs"), find("#logs-answer")];
let job = null;

export const logsButton = (framework, task) =>
  h("button", { "data-key": "logs", "data-logs": JSON.stringify({ framework, task }) }, "logs");

const feed = new Feed(dialog, async (signal) => {
  if (!dialog.open) return;
  const logs = await read("logs", job, signal).catch((trouble) => ({ error: trouble.message }));
  if (signal.aborted) return;
  const scrolledUp = [...answer.querySelectorAll("pre")].filter(
    (pre) => pre.scrollTop + pre.clientHeight < pre.scrollHeight - 4,
  );
  show(answer, logs.error ? empty("No logs", logs.error) : describe(logs));
  for (const pre of answer.querySelectorAll("pre"))
    if (!scrolledUp.includes(pre)) pre.scrollTop = pre.scrollHeight;
});

onClick(document.body, "logs", (target) => {
  job = JSON.parse(target);
  show(find("#logs-title"), "The output of ", name(job.task));
  show(answer, h("p.muted", "Asking its worker…"));
  dialog.showModal();
  feed.refresh();
});

function describe({ text, cut, ended }) {
  const streams = Object.entries(STREAMS).filter(([stream]) => text[stream]);
  return [
    streams.map(([stream, title]) =>
      h("section", { "data-key": stream }, h("h3", title), h("pre", text[stream])),
    ),
    !streams.length && empty(ended ? "It wrote nothing" : "It has written nothing yet"),
    cut && h("p.muted", "This is only the end. ", h("code", "apportion logs"), " prints it all."),
  ];
}
