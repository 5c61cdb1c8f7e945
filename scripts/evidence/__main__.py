import argparse
import multiprocessing
import sys
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait

from evidence.jobs import Job, all_jobs
from evidence.records import Record, add_record, commit, keep_records_of, read_records, run_job
from neuroevo.system.resources import usable_cores
from neuroevo.system.signals import stopping_on_signals

ABOUT = """Each run takes one core. A run that has a line in results/runs.jsonl for the current
preset is skipped, and one that was stopped is resumed from runs/results/. Delete that folder
before --again, or its finished runs are only scored again."""


def _record(job: Job, future: Future[Record]) -> bool:
    """Says whether the job went well."""
    try:
        record = future.result()
    except RuntimeError as error:
        print(error, file=sys.stderr)
        return False
    add_record(record)
    cost = f"{record['env_steps']:,} steps, {record['seconds']} s"
    print(f"{job.name}: {record['mean']} after {cost}")
    return True


def work(waiting: list[Job], processes: int) -> bool:
    """Runs each job after the one whose policy it needs. Says whether all went well."""
    running: dict[Future[Record], Job] = {}
    sound = True
    with (
        stopping_on_signals(),
        ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool,
    ):
        while waiting or running:
            unfinished = [*waiting, *running.values()]
            ready = [job for job in waiting if job.teacher not in unfinished]
            for job in ready[: processes - len(running)]:
                waiting.remove(job)
                running[pool.submit(run_job, job)] = job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                if not _record(running.pop(future), future):
                    sound = False
    return sound


def main() -> int:
    parser = argparse.ArgumentParser("scripts/results", description=ABOUT)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help="only runs whose names start so, as in scores/hopper",
    )
    parser.add_argument(
        "--processes", type=int, default=usable_cores(), help="runs at a time; 0 trains nothing"
    )
    parser.add_argument(
        "--again", action="store_true", help="also repeat the runs that another commit recorded"
    )
    arguments = parser.parse_args()
    jobs = all_jobs()
    for name in arguments.names:
        if not any(job.name.startswith(name) for job in jobs):
            kinds = ", ".join(dict.fromkeys(job.name.partition("/")[0] for job in jobs))
            parser.error(f"no run's name starts with {name}; they start with {kinds}")
    done = read_records(jobs)
    if arguments.again:
        done = {name: record for name, record in done.items() if record.get("commit") == commit()}
    chosen = [job for name in arguments.names or [""] for job in jobs if job.name.startswith(name)]
    waiting = [job for job in dict.fromkeys(chosen) if job.name not in done]
    try:
        sound = not arguments.processes or work(waiting, arguments.processes)
    except KeyboardInterrupt:
        print("stopped; the same command goes on from here", file=sys.stderr)
        return 130
    from evidence.page import write_page
    from evidence.zoo import write_zoo

    keep_records_of(jobs)
    records = read_records(jobs)
    write_zoo(jobs, records)
    write_page(jobs, records)
    print(f"results/README.md has {len(records)} of {len(jobs)} runs")
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main())
