"""The hook: the part that lives inside the user's Python.

It is a guest there. Once the program runs, it calls the standard library through `unpatched`,
imports through `own_imports`, and has its errors `Contained`. Until someone debugs, it keeps to
built-in modules, `os` and `threading`, and not even `typing`.
"""

# The folder from which the ranks load it.
PAYLOAD = __file__.rpartition("/lib/debugjob_runner/")[0]
# How the names of its code begin, in place of a path.
CODE_PREFIX = "<debugjob "

# How the name of a thread ends that has stopped with the frames of a blocked one.
STAND_IN_SUFFIX = ", in native code"

# Set by the agent.
IMPORT_ROOTS_VARIABLE = "DEBUGJOB_IMPORT_ROOTS"
SOCKET_VARIABLE = "DEBUGJOB_HOOK_SOCKET"
RAY_START_VARIABLE = "DEBUGJOB_RAY_START"  # As in `protocol.ray_nodes`.
SOURCE_VARIABLE = "DEBUGJOB_SOURCE_ROOT"
SAFE_PAUSES_VARIABLE = "DEBUGJOB_SAFE_PAUSES"
CRASH_HOLD_VARIABLE = "DEBUGJOB_CRASH_HOLD"
STOP_ON_VARIABLE = "DEBUGJOB_STOP_ON"
STDIN_VARIABLE = "DEBUGJOB_STDIN"
OUTCOME_FILE_VARIABLE = "DEBUGJOB_OUTCOME_FILE"
OUTCOME_URL_VARIABLE = "DEBUGJOB_OUTCOME_URL"
ONE_LAUNCHER_VARIABLE = "DEBUGJOB_ONE_LAUNCHER"
LOGGED_VARIABLE = "DEBUGJOB_LOGGED_BY_MPIRUN"  # The descriptors that it passes on to the log.
HOST_FILE_VARIABLE = "DEBUGJOB_HOSTFILE"
REMOTE_SHELL_VARIABLE = "DEBUGJOB_REMOTE_SHELL"  # The folder with our ssh and pdsh.

# Set by a hooked process, for its descendants.
RANK_VARIABLE = "DEBUGJOB_RANK"
PARENT_VARIABLE = "DEBUGJOB_PARENT_PROCESS"
PARENT_PID_VARIABLE = "DEBUGJOB_PARENT_PID"
LAUNCHER_VARIABLE = "DEBUGJOB_UNDER_LAUNCHER"
SPAWN_COUNT_VARIABLE = "DEBUGJOB_SPAWN_COUNT"
SPAWN_INDEX_VARIABLE = "DEBUGJOB_SPAWN_INDEX"

# A real-time signal that programs are unlikely to use, and the files that go with it.
DUMP_SIGNAL = 61
DUMP_SUFFIX, FAULT_SUFFIX, THREADS_SUFFIX = ".dump", ".fault", ".threads"
INTERRUPT_SIGNAL = 60  # Ends an expression that the main thread is evaluating.

# What launchers tell their ranks, and the agent numbers them by.
PLACEMENT_VARIABLES = (
    "RANK",
    "WORLD_SIZE",
    "LOCAL_RANK",
    "LOCAL_WORLD_SIZE",
    "LOCAL_SIZE",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALRANKID",
    "MPI_LOCALNRANKS",
    "OMPI_COMM_WORLD_RANK",
    "OMPI_COMM_WORLD_SIZE",
    "PMI_RANK",
    "PMI_SIZE",
    ONE_LAUNCHER_VARIABLE,
)
