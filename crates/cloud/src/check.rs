//! Finds what would make an order fail, or cost more than the site expects, without contacting anything.

use polder_model::{CloudPolicy, Credentials, Problem};
use polder_process::{is_open_to_all, why_not_runnable};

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
        if let Some(Credentials::File { path, .. }) = &provider.credentials
            && is_open_to_all(path)
        {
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
        for (market, shape) in
            template.markets().flat_map(|it| template.shapes.iter().map(move |shape| (it, shape)))
        {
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
    problems
}
