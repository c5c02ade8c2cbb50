"""The process of one search: `python -m structsearch.service.search_process SERVICE_PID MAX_JOBS STUDY_NAME`.

Exit status 0 means that the database records the study's final state. Any other means that the search was interrupted.
"""

import _thread
import atexit
import gc
import os
import signal
import sys
import threading
import time

NICENESS = 5
INTERRUPT_INTERVAL_SECONDS = 10.0
INTERRUPTED_EXIT_STATUS = 130


def _lower_process_priority() -> None:
    if sys.platform == "win32":
        import psutil

        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(NICENESS)


def _interrupt_on_service_exit(service_pid: int) -> None:
    from structsearch.api.processes import wait_for_exit

    wait_for_exit(service_pid)
    while True:  # Python discards an interrupt that it raises inside a finalizer
        _thread.interrupt_main()
        time.sleep(INTERRUPT_INTERVAL_SECONDS)


def run_search(service_pid: int, max_jobs: int, study_name: str) -> None:
    start_time = time.time()
    _lower_process_priority()  # before the slow imports
    from structsearch.api.studies import StudyStateError, load_study
    from structsearch.api.summaries import StudyState
    from structsearch.errors import InputError
    from structsearch.messages import COMMAND_LINE_STYLE, use_message_style

    study = load_study(study_name)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # SIG_IGN is inherited from a background service
    threading.Thread(target=_interrupt_on_service_exit, args=(service_pid,), daemon=True).start()
    try:
        with use_message_style(COMMAND_LINE_STYLE):  # a stored message is translated when it is displayed
            study.resume(started=start_time, jobs=min(study.storage["settings"]["jobs"] or max_jobs, max_jobs))
    except Exception as error:
        print(f"The search '{study_name}' failed: {error}", file=sys.stderr)
        if isinstance(error, InputError) and not isinstance(error, StudyStateError):  # a retry would fail too
            study.record_failure(str(error))
        sys.exit(0 if load_study(study_name).state == StudyState.FAILED else 1)


if __name__ == "__main__":
    atexit.register(gc.freeze)  # the next search waits for this process to exit
    try:
        run_search(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_EXIT_STATUS)
