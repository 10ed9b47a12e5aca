//! Finds what would make an order fail, or cost more than the site expects, without contacting anything.

use polder_model::{CloudPolicy, Credentials, Driver, Money, Problem};
use polder_process::{is_open_to_all, why_not_runnable};

use crate::gce::has_service_account;
use crate::openstack::secure_file;
use crate::validate::commands;

/// Looks at programs and files as the present user sees them.
pub fn check(policy: &CloudPolicy) -> Vec<Problem> {
    let mut problems = Vec::new();
    let mut add = |is_fault, what: String, mend: &str| {
        problems.push(Problem { is_fault, what, mend: mend.into() })
    };
    for (name, provider) in &policy.providers {
        for (what, mend) in
            commands(provider).filter_map(|(_, command)| why_not_runnable(&command.program))
        {
            add(true, format!("cloud.providers.{name}: {what}"), &mend);
        }
        let Some(Credentials::File { path, .. }) = &provider.credentials else { continue };
        let secure = secure_file(path).filter(|_| provider.driver == Some(Driver::Openstack));
        for path in secure.iter().chain([path]).filter(|path| is_open_to_all(path)) {
            let path = path.display();
            add(false, format!("{path} is open to every user"), &format!("chmod 600 {path}"));
        }
    }
    if let Some(path) = &policy.join.signing_key_file
        && let Err(error) = std::fs::File::open(path)
    {
        add(
            true,
            format!("cannot read {}: {error}", path.display()),
            "`polder setup cloud` says how to make the key",
        );
    }
    for template in &policy.templates {
        let driver = policy.providers.get(&template.provider).and_then(|provider| provider.driver);
        if driver == Some(Driver::Gce) && !template.required && !has_service_account(template) {
            add(
                false,
                format!(
                    "workers of {} cannot delete themselves, so while polder is down an idle one is billed until its lifetime ends",
                    template.name
                ),
                "add serviceAccounts to its extra, with an account that has only compute.instances.delete",
            );
        }
        for (shape, market) in template.offers() {
            if policy.cost(template, shape, market).is_none() {
                let outcome = if policy.budget.is_set() {
                    "is never rented"
                } else {
                    "is chosen last, and its cost is not counted"
                };
                let what = format!(
                    "{market} {} of {} has no price, so it {outcome}",
                    shape.name(),
                    template.name
                );
                add(false, what, "give the shape a price, or its provider prices with disk_gib");
            }
        }
    }
    if !policy.templates.is_empty() && !policy.budget.is_set() {
        add(
            false,
            "there is no limit in money".into(),
            "set cloud.budget, such as { day = \"$100\" }",
        );
    }
    if let Some(cheapest) = least_hourly_cost(policy) {
        for (period, limit) in policy.budget.limits().filter(|(_, limit)| limit.0 < cheapest.0) {
            let what = format!(
                "the {period}'s budget of {limit} is less than an hour of the cheapest shape ({cheapest}), so little or nothing is rented"
            );
            add(false, what, &format!("raise cloud.budget.{period}"));
        }
    }
    problems
}

fn least_hourly_cost(policy: &CloudPolicy) -> Option<Money> {
    let costs = policy.templates.iter().filter(|it| !it.required).flat_map(|it| policy.costs(it));
    costs.map(|cost| cost.total()).min_by(f64::total_cmp).map(Money)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_that_pays_for_no_machine_is_named() {
        let text = "budget = { hour = 0.25, day = 5 }\nproviders.p = {}\n[[templates]]\nname = 'w'\nprovider = 'p'\n\
            shapes = [{ cores = 8, memory = '8GiB', spot_price = '$9/h' }, { cores = 1, memory = '1GiB', spot_price = '$0.5/h' }]";
        let problems = check(&toml::from_str(text).unwrap());
        let mends = Vec::from_iter(problems.iter().map(|it| &*it.mend));
        assert_eq!(mends, ["raise cloud.budget.hour"], "{problems:?}");
    }
}
