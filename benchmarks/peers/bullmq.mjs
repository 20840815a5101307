// BullMQ for Node: the counterpart of adapters.py.
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { FlowProducer, Queue, Worker } from "bullmq";

const { url, parents, slots } = JSON.parse(fs.readFileSync("config.json"));
const connection = { host: "127.0.0.1", port: Number(new URL(url).port) };
const trace = fs.openSync("trace", "a");

async function noop({ data: { i } }) {
  fs.writeSync(trace, `${i}\n`);
  return i;
}

if (process.argv.at(-1) === "work") {
  new Worker("q", noop, { connection, concurrency: slots });
} else {
  const [flows, queue, nodes] = [new FlowProducer({ connection }), new Queue("q", { connection }), []];
  const node = (i, children) => ({ name: "noop", queueName: "q", data: { i }, opts: { jobId: `t${i}` }, children });
  const run = async (top) => {
    const { job } = await flows.add(top);
    while (!(await job.isCompleted())) await sleep(5);
  };
  await run(node(-1, []));
  const began = performance.now();
  parents.forEach((needs, i) => nodes.push(node(i, needs.map((p) => nodes[p]))));
  await run(nodes.at(-1));
  const seconds = (performance.now() - began) / 1000;
  const jobs = await Promise.all(nodes.map((_, i) => queue.getJob(`t${i}`)));
  fs.writeFileSync(1, JSON.stringify([seconds, jobs.map((job) => job.returnvalue)]));
  process.exit(0);
}
