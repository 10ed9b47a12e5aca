//! Recognises a table's columns by their titles.

use crate::value::mib_in;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Column {
    Name,
    Mac,
    Address,
    Bmc,
    Cores,
    Memory,
    Gpus,
    Os,
    Watts,
    /// How many such machines there are.
    Count,
    /// Slurm's generic resources, such as `gpu:a100:4`.
    Gres,
}

/// Each column's clear titles, then vaguer ones that give way to them: beside `Cores`, `CPU` is
/// probably the model.
const TITLES: [(Column, &str, &str); 11] = [
    (
        Column::Name,
        "hostname host fqdn dnsname machinename computername nodename nodelist hostnames nodenames",
        "name machine computer node pc server devicename",
    ),
    (
        Column::Mac,
        "mac macaddress macaddr hardwareaddress hwaddress hwaddr ethernetaddress",
        "physicaladdress ethernet ether",
    ),
    (Column::Address, "ip ipaddress ipaddr ipv4 ipv4address", "address ipv6 ipv6address"),
    (Column::Bmc, "bmc bmcaddress bmcip bmchost bmchostname", "ipmi ipmiaddress ipmiip ilo idrac"),
    (
        Column::Cores,
        "cores cpucores corecount numcores ncores totalslotcpus cputot",
        "cpus cpu ncpus cpucount numcpus totalcpus np processors",
    ),
    (Column::Memory, "memory ram mem totalmemory installedram realmemory totalslotmemory", ""),
    (Column::Gpus, "gpus gpucount ngpus numgpus totalgpus totalslotgpus", "gpu"),
    (Column::Os, "os operatingsystem opsys", ""),
    (
        Column::Watts,
        "idlewatts idlew idlepower idlepowerw idlepowerwatts",
        "watts powerw powerwatts",
    ),
    (
        Column::Count,
        "count nodecount numnodes nnodes numberofnodes quantity qty",
        "nodes machines servers",
    ),
    (Column::Gres, "gres", ""),
];

#[derive(Clone, Copy)]
pub struct Title {
    pub column: Column,
    pub is_vague: bool,
    /// How many MiB a bare number of memory stands for.
    pub unit: Option<f64>,
}

impl Title {
    pub fn of(text: &str) -> Option<Self> {
        let whole = letters(text);
        // A remark in brackets is passed over, unless it could be a unit of power, or name the
        // card of a controller.
        let stem = letters(text.split(['(', '[']).next().unwrap_or(text));
        let is_controller = ["bmc", "ipmi", "ilo", "idrac"].iter().any(|it| whole.contains(it));
        TITLES.iter().find_map(|&(column, clear, vague)| {
            let may_have_remark = column != Column::Watts && !is_controller;
            let is_in = |titles: &str| {
                titles.split_whitespace().any(|it| it == whole || (may_have_remark && it == stem))
            };
            let unit = clear
                .split(' ')
                .filter(|_| column == Column::Memory)
                .find_map(|title| mib_in(whole.strip_prefix(title)?.trim_start_matches("in")));
            // Slurm and HTCondor count in MiB.
            let unit = unit.or(["realmemory", "totalslotmemory"].contains(&&*whole).then_some(1.0));
            let unit = unit.filter(|_| column == Column::Memory);
            let is_clear = is_in(clear) || unit.is_some();
            (is_clear || is_in(vague)).then_some(Self { column, is_vague: !is_clear, unit })
        })
    }
}

fn letters(text: &str) -> String {
    let letters: String = text
        .replace("/node", "")
        .chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect();
    letters.replace("pernode", "")
}
