//! What a user adds to sbatch's options, by `SBATCH_*` variables and by polder's own.

use polder_tools::slurm::Settings;

use crate::backend::{Variables, variables};
use crate::{JobSpec, Result, refuse};

pub(super) const PARTITION: &str = "SBATCH_PARTITION";
pub(super) const ACCOUNT: &str = "SBATCH_ACCOUNT";
pub(super) const CONSTRAINT: &str = "SBATCH_CONSTRAINT";
pub(super) const OWN_FEATURE: &str = "slurm.own_feature";
const QOS: &str = "SBATCH_QOS";
const GRES: &str = "SBATCH_GRES";

/// What `sbatch` is given from the environment, by its variable.
const PASSED_ON: [(&str, &str); 23] = [
    (PARTITION, "partition"),
    (ACCOUNT, "account"),
    (QOS, "qos"),
    ("SBATCH_RESERVATION", "reservation"),
    (CONSTRAINT, "constraint"),
    (GRES, "gres"),
    ("SBATCH_ACCTG_FREQ", "acctg-freq"),
    ("SBATCH_CORE_SPEC", "core-spec"),
    ("SBATCH_DELAY_BOOT", "delay-boot"),
    ("SBATCH_DISTRIBUTION", "distribution"),
    ("SBATCH_EXCLUSIVE", "exclusive"),
    ("SBATCH_GPUS", "gpus"),
    ("SBATCH_GPUS_PER_NODE", "gpus-per-node"),
    ("SBATCH_GPUS_PER_TASK", "gpus-per-task"),
    ("SBATCH_GPU_BIND", "gpu-bind"),
    ("SBATCH_GPU_FREQ", "gpu-freq"),
    ("SBATCH_GRES_FLAGS", "gres-flags"),
    ("SBATCH_HINT", "hint"),
    ("SBATCH_MEM_BIND", "mem-bind"),
    ("SBATCH_NETWORK", "network"),
    ("SBATCH_PROFILE", "profile"),
    ("SBATCH_THREADS_PER_CORE", "threads-per-core"),
    ("SBATCH_WCKEY", "wckey"),
];

/// The options that polder sets, or that would keep it from following the job.
const RESERVED: &str = "array chdir clusters container cpus-per-gpu cpus-per-task error export \
    export-file get-user-env help input job-name mem mem-per-cpu mem-per-gpu no-requeue nodes ntasks \
    ntasks-per-node output parsable quiet requeue signal test-only time time-min usage version wait wrap";

/// What this process's environment and config add to a request.
pub(super) fn chosen(settings: &Settings) -> Variables {
    let configured = [(PARTITION, &settings.partition), (OWN_FEATURE, &settings.own_feature)];
    let configured =
        configured.into_iter().filter_map(|(name, it)| Some((name.into(), it.clone()?)));
    configured.chain(variables(&PASSED_ON.map(|(variable, _)| variable))).collect()
}

/// The same, from the options that an earlier launch gave `sbatch`.
pub(super) fn chosen_before(settings: &Settings, options: &[String]) -> Variables {
    let given = PASSED_ON.into_iter().filter_map(|(variable, name)| {
        let value = options.iter().find_map(|option| option.strip_prefix(&format!("--{name}=")))?;
        Some((variable.into(), value.into()))
    });
    given.chain(settings.own_feature.clone().map(|it| (OWN_FEATURE.into(), it))).collect()
}

/// Adds a request's own options, which outrank variables as they do for sbatch.
pub(super) fn add(spec: &JobSpec, chosen: &mut Variables) -> Result<()> {
    let site = &spec.site;
    for (name, value) in &site.attrs {
        let name = name.replace('_', "-");
        // sbatch takes any beginning of an option's name for the whole.
        if RESERVED.split(' ').any(|reserved| reserved.starts_with(&name)) {
            refuse!(
                Invalid,
                "polder cannot pass on sbatch's --{name}; use its own --cores, --memory, --time, \
                 --image or --max-running, or leave it out"
            );
        }
        let variable = PASSED_ON.iter().find(|(_, option)| *option == name);
        chosen.insert(variable.map_or(format!("--{name}"), |it| it.0.into()), value.clone());
    }
    let named = [(PARTITION, &site.partition), (ACCOUNT, &site.account), (QOS, &site.qos)];
    chosen.extend(named.into_iter().filter_map(|(name, it)| Some((name.into(), it.clone()?))));
    if site.gpus > 0 {
        let others = chosen.get(GRES).into_iter().flat_map(|gres| gres.split(','));
        let (gpus, others): (Vec<_>, Vec<_>) = others.partition(|gres| gres.starts_with("gpu"));
        if !gpus.is_empty() || chosen.keys().any(|name| name.starts_with("SBATCH_GPUS")) {
            refuse!(
                Invalid,
                "GPUs are asked for twice; leave out --gpus, or the --attr or SBATCH_ variable"
            );
        }
        let own = format!("gpu:{}", site.gpus);
        let all = others.into_iter().chain([&*own]).collect::<Vec<_>>().join(",");
        chosen.insert(GRES.into(), all);
    }
    Ok(())
}

/// Refuses a variable that sbatch would have followed, and polder would not.
pub(super) fn check_environment(spec: &JobSpec) -> Result<()> {
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let instead = match name.strip_prefix("SBATCH_").filter(|_| !value.is_empty()) {
            Some(_) if PASSED_ON.iter().any(|(variable, _)| *variable == name) => continue,
            Some("EXPORT") if ["NONE", "NIL"].contains(&&*value.to_uppercase()) => continue,
            None | Some("REQUEUE" | "DEBUG" | "IGNORE_PBS") => continue,
            Some("TIMELIMIT") if spec.wall_seconds.is_some() => continue,
            Some("MEM_PER_NODE" | "MEM_PER_CPU") if spec.memory_mib.is_some() => continue,
            Some("TIMELIMIT") => "give --time, or ",
            Some("MEM_PER_NODE" | "MEM_PER_CPU") => "give --memory, or ",
            Some("EXPORT") => "give --env for each variable, and ",
            Some(_) => "",
        };
        refuse!(Invalid, "{name} is set, and polder cannot follow it; {instead}unset it");
    }
    Ok(())
}

/// Each is one argument, so its value stays text.
pub(super) fn arguments(chosen: &Variables) -> impl Iterator<Item = String> {
    let variables =
        PASSED_ON.iter().filter_map(|(variable, name)| Some((*name, chosen.get(*variable)?)));
    let others = chosen.iter().filter_map(|(name, value)| Some((name.strip_prefix("--")?, value)));
    variables.chain(others).map(|(name, value)| match (name, &**value) {
        (_, "") | ("exclusive", "1" | "true" | "yes") => format!("--{name}"),
        _ => format!("--{name}={value}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SiteOptions;

    fn given(gpus: u32, attrs: &[(&str, &str)]) -> Result<Vec<String>> {
        let attrs = attrs.iter().map(|(name, it)| ((*name).into(), (*it).into())).collect();
        let site = SiteOptions { gpus, attrs, qos: Some("long".into()), ..Default::default() };
        let mut chosen = Variables::from([(QOS.into(), "short".into())]);
        add(&JobSpec { site, ..Default::default() }, &mut chosen)?;
        Ok(arguments(&chosen).collect())
    }

    #[test]
    fn each_option_is_one_argument_and_polders_own_cannot_be_replaced() {
        let attrs = [("gres", "tmp:5"), ("comment", "a b; --wrap=$(id)"), ("exclusive", "")];
        assert_eq!(
            given(2, &attrs).unwrap(),
            ["--qos=long", "--gres=tmp:5,gpu:2", "--exclusive", "--comment=a b; --wrap=$(id)"]
        );
        for name in ["wrap", "out", "mem", "job_name"] {
            assert!(given(0, &[(name, "x")]).is_err(), "{name}");
        }
        assert!(given(1, &[("gres", "gpu:a100:2")]).is_err());
    }
}
