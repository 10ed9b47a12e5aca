//! One job as squeue prints it.

macro_rules! row {
    ($($field:ident: $column:literal,)*) => {
        pub(super) const COLUMNS: [&str; [$($column),*].len()] = [$($column),*];

        #[derive(Clone, Copy, Default)]
        pub(super) struct Row<'a> {
            $(pub $field: &'a str,)*
        }

        impl<'a> From<[&'a str; COLUMNS.len()]> for Row<'a> {
            fn from([$($field),*]: [&'a str; COLUMNS.len()]) -> Self {
                Self { $($field),* }
            }
        }
    };
}

// Users' own text comes last, so that it cannot shift the other columns.
row! {
    array: "ArrayJobID",
    array_tasks: "ArrayTaskID",
    id: "JobID",
    het_job: "HetJobID",
    het_offset: "HetJobOffset",
    likely_nodes: "NumNodes",
    cpus_per_task: "CPUsPerTask",
    least_cpus: "MinCPUs",
    tasks_per_node: "NTPerNode",
    tasks_per_core: "NTPerCore",
    tasks_per_socket: "NTPerSocket",
    sockets_cores_threads: "SCT",
    core_spec: "CoreSpec",
    contiguous: "Contiguous",
    switches: "ReqSwitch",
    least_time: "MinTime",
    cpus_per_gres: "cpus-per-tres",
    memory_per_gres: "mem-per-tres",
    per_socket: "tres-per-socket",
    state: "State",
    nodes: "NodeList",
    planned_nodes: "SchedNodes",
    totals: "tres-alloc",
    tasks: "NumTasks",
    least_memory: "MinMemory",
    disk: "MinTmpDisk",
    sharing: "OverSubscribe",
    limit: "TimeLimit",
    eligible: "EligibleTime",
    submitted: "SubmitTime",
    started: "StartTime",
    priority: "PriorityLong",
    user: "UserName",
    partitions: "Partition",
    reservation: "Reservation",
    reason: "Reason",
    dependency: "Dependency",
    per_node: "tres-per-node",
    per_job: "tres-per-job",
    per_task: "tres-per-task",
    preferred: "Prefer",
    features: "Feature",
    named: "ReqNodes",
    excluded: "ExcNodes",
    account: "Account",
    name: "Name",
}
