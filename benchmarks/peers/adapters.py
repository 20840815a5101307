"""The Python peers. `adapters.py NAME work` is a worker. `adapters.py NAME submit` runs the graph in config.json
after a warm-up task, and prints the seconds from the start of submission to its end, and every stored result."""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

CONFIG = json.loads(Path("config.json").read_text())
URL, PARENTS, SLOTS = CONFIG["url"], CONFIG["parents"], CONFIG["slots"]
TRACE = os.open("trace", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def noop(i):
    os.write(TRACE, f"{i}\n".encode())
    return i


async def async_noop(i):
    return noop(i)


def taskloom(_role):
    from benchmarks.lab import plan
    from taskloom import Orchestrator

    with Orchestrator.connect(URL) as tasks:
        tasks.wait(tasks.submit(plan([[]], CONFIG["handler"], i=-1)).group_id)
        began = time.perf_counter()
        group = tasks.submit(plan(PARENTS, CONFIG["handler"]))
        tasks.wait(group.group_id)
        return time.perf_counter() - began, tasks.get(group.main_task_id).result


def rq(role):
    from redis import Redis
    from rq import Queue, SimpleWorker

    queue = Queue(connection=Redis.from_url(URL))
    if role == "work":
        return SimpleWorker([queue]).work(logging_level="ERROR")
    queue.enqueue("adapters.noop", -1).latest_result(timeout=30)
    began, roots = time.perf_counter(), PARENTS.count([])
    specs = [
        {"func": "adapters.noop", "args": (i,), "job_id": f"t{i}", "depends_on": [f"t{p}" for p in parents] or None}
        for i, parents in enumerate(PARENTS)
    ]
    jobs = queue.enqueue_many([Queue.prepare_data(**spec) for spec in specs[:roots]])
    jobs += [queue.enqueue_call(**spec) for spec in specs[roots:]]
    while queue.connection.zcard(queue.finished_job_registry.key) <= len(PARENTS):
        time.sleep(0.01)
    return time.perf_counter() - began, [job.return_value() for job in jobs]


def bullmq(role):
    from bullmq import FlowProducer, Job, Queue, Worker

    options = {"connection": URL}

    async def process(job, _token):
        return noop(job.data["i"])

    async def work():
        await Worker("q", process, options | {"concurrency": SLOTS, "autorun": False}).run()

    def node(i, children):  # BullMQ calls a job's prerequisites its children
        return {"name": "noop", "queueName": "q", "data": {"i": i}, "opts": {"jobId": f"t{i}"}, "children": children}

    async def submit():
        flows, queue, nodes = FlowProducer(opts=options), Queue("q", options), []

        async def run(top):
            job = (await flows.add(top))["job"]
            while not await job.isCompleted():
                await asyncio.sleep(0.005)

        await run(node(-1, []))
        began = time.perf_counter()
        for i, parents in enumerate(PARENTS):
            nodes.append(node(i, [nodes[p] for p in parents]))
        await run(nodes[-1])
        return time.perf_counter() - began, [
            (await Job.fromId(queue, f"t{i}")).returnvalue for i in range(len(PARENTS))
        ]

    sys.setrecursionlimit(20_000)  # a chain is nested, a level for each task
    return asyncio.run(work() if role == "work" else submit())


def streaq(role):
    import uvloop
    from streaq import Worker

    worker = Worker(URL, concurrency=SLOTS, anyio_kwargs={"use_uvloop": True})
    task = worker.task(async_noop)

    async def submit():
        async with worker:
            await (await task.enqueue(-1)).result(30)
            began, steps = time.perf_counter(), [task.enqueue(i) for i in range(len(PARENTS))]
            await worker.enqueue_many([step for step, parents in zip(steps, PARENTS, strict=True) if not parents])
            for step, parents in zip(steps, PARENTS, strict=True):
                if parents:  # its docs have tasks with dependencies enqueued one by one
                    await step.start(after=[steps[p].id for p in parents])
            keys = [worker.results_key + step.id for step in steps]
            ends = [keys[i] for i in set(range(len(PARENTS))).difference(*PARENTS)]
            while await worker.redis.exists(ends) < len(ends):
                await asyncio.sleep(0.005)
            took = time.perf_counter() - began
            return took, [(await worker.deserialize(raw))["r"] for raw in await worker.redis.mget(keys)]

    return worker.run_sync() if role == "work" else uvloop.run(submit())


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](sys.argv[2])), flush=True)
    os._exit(0)
