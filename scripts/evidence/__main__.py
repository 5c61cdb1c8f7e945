import argparse
import multiprocessing
import sys
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait

from evidence.jobs import Job, all_jobs
from evidence.records import Record, add_record, read_records, run_job
from neuroevo.system.resources import usable_cores
from neuroevo.system.signals import stopping_on_signals

ABOUT = """Each run takes one core. A run that has a line in results/runs.jsonl for today's preset is skipped, and
one that was stopped is resumed from runs/results/. To repeat a run, delete its line and its folder."""


def work(waiting: list[Job], processes: int) -> bool:
    """Says whether all went well."""
    running: dict[Future[Record], Job] = {}
    sound = True
    with (
        stopping_on_signals(),
        ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool,
    ):
        while waiting or running:
            unfinished = [*waiting, *running.values()]
            for job in [job for job in waiting if job.teacher not in unfinished][
                : processes - len(running)
            ]:
                running[pool.submit(run_job, job)] = waiting.pop(waiting.index(job))
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job = running.pop(future)
                try:
                    add_record(record := future.result())
                    print(
                        f"{job.name}: {record['mean']} after {record['env_steps']:,} steps, {record['seconds']} s"
                    )
                except RuntimeError as error:
                    print(error, file=sys.stderr)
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
    arguments, jobs = parser.parse_args(), all_jobs()
    for name in arguments.names:
        if not any(job.name.startswith(name) for job in jobs):
            parser.error(
                f"no run's name starts with {name}; they start with scores/, distill/ or studies/"
            )
    done = read_records(jobs)
    chosen = [job for name in arguments.names or [""] for job in jobs if job.name.startswith(name)]
    waiting = [job for job in dict.fromkeys(chosen) if job.name not in done]
    try:
        sound = not arguments.processes or work(waiting, arguments.processes)
    except KeyboardInterrupt:
        print("stopped; the same command goes on from here", file=sys.stderr)
        return 130
    from evidence.page import write_page
    from evidence.zoo import write_zoo

    write_zoo(jobs, records := read_records(jobs))
    write_page(jobs, records)
    print(f"results/README.md has {len(records)} of {len(jobs)} runs")
    return int(not sound)


if __name__ == "__main__":
    sys.exit(main())
