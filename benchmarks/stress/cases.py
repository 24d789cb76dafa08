"""Every case, by the name that the command takes."""

from benchmarks.stress import clients, inputs, server_faults, sockets, worker_faults
from benchmarks.stress.case import Case

CASES: dict[str, Case] = {
    "many-clients": clients.many_clients,
    "greedy-client": clients.greedy_client,
    "many-sockets": sockets.many_sockets,
    "stalled-readers": sockets.stalled_readers,
    "socket-limit": sockets.socket_limit,
    "killed-worker": worker_faults.killed_worker,
    "frozen-worker": worker_faults.frozen_worker,
    "slowed-worker": worker_faults.slowed_worker,
    "crawling-worker": worker_faults.crawling_worker,
    "cramped-worker": worker_faults.cramped_worker,
    "crash-loop": worker_faults.crash_loop,
    "killed-writing": server_faults.killed_while_writing,
    "killed-migrating": server_faults.killed_while_migrating,
    "killed-pulling": server_faults.killed_while_pulling,
    "full-disk": server_faults.full_disk,
    "damaged-state": server_faults.damaged_state,
    "changed-clock": server_faults.changed_clock,
    "terminated": server_faults.terminated,
    "odd-input": inputs.odd_input,
    "bad-input": inputs.bad_input,
    "oversized-input": inputs.oversized_input,
}
