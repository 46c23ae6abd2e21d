// A framework on mesos-framework, with that library's own handlers. Its argument is MASTER.

const { Mesos, Scheduler } = require("mesos-framework");

const mesos = Mesos.getMesos();
const [masterUrl, port] = process.argv[2].split(":");
const resources = { cpus: 0.2, mem: 32, ports: 1, disk: 0 };
const commandInfo = new mesos.CommandInfo(null, null, true, "sleep 0.1");
const scheduler = new Scheduler({
  masterUrl,
  port,
  frameworkName: "node",
  logging: { level: "error", path: process.cwd() },
  tasks: { sleeper: { instances: 5, commandInfo, resources } },
});

const finished = new Set();
scheduler.on("ready", () => scheduler.subscribe());
scheduler.on("update", ({ status }) => {
  if (status.state === "TASK_FINISHED") finished.add(status.task_id.value);
  if (finished.size < 5) return;
  console.log("5 tasks finished");
  process.exit(0);
});
scheduler.on("error", (error) => {
  console.error(error);
  process.exit(1);
});
