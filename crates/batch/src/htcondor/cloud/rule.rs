//! The expression that gives a rented worker the meaning of [`Admission::admits`].

use polder_model::{Admission, Market, Timestamp};

use crate::htcondor::class_rules::{self, begins_with};
use crate::htcondor::rule::CORES;

pub(super) fn admits(
    admission: &Admission,
    market: Market,
    speed: f64,
    ends_at: Timestamp,
) -> String {
    let left = format!("({} - time())", ends_at.0);
    let need = class_rules::time_needed(&admission.rules, admission.others_need_s);
    // What is no number says nothing, and must not make the whole rule an error.
    let at_most = |name: &str, most: String| format!("(TARGET.{name} > {most}) =!= true");
    let is_unset = |name: &str| format!("(TARGET.{name} ?: false) =?= false");
    let mut conditions = vec![
        format!("{need} <= {left}"),
        at_most("PolderRunTime", format!("{left} * {speed:?}")),
        is_unset("PolderAvoidRented"),
    ];
    conditions.extend((market == Market::Spot).then(|| is_unset("PolderAvoidSpot")));
    let most_output = admission.max_output_mib_per_core;
    conditions.extend(most_output.map(|mib| at_most("PolderOutputMB", format!("{mib} * {CORES}"))));
    conditions.extend(admission.refuses_reruns.then(|| at_most("NumJobStarts", "0".into())));
    let barred = admission.barred_owners.iter();
    conditions.extend(barred.map(|start| format!("!{}", begins_with("Owner", start))));
    conditions.join(" && ")
}

#[cfg(test)]
mod tests {
    use polder_classad::{Ad, Expr};
    use polder_model::{ClassRule, JobClass, Seconds};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn name() -> impl Strategy<Value = &'static str> {
        prop::sample::select(
            &["", "ann", "anna", "Ann", "run_$INT(Step)", "a\"b\\\n'", "données.1"][..],
        )
    }

    fn rule() -> impl Strategy<Value = ClassRule> {
        (name(), 1..3_u32, prop::option::of(name()), prop::option::of(0..100_i64)).prop_map(
            |(owner, cores, batch, need)| ClassRule {
                owner: owner.into(),
                cores,
                batch: batch.map(Into::into),
                needs_s: need.map(Seconds),
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_expression_equals_the_definition(
            rules in prop::collection::vec(rule(), 0..8),
            limits in (prop::option::of(0..100_i64), prop::option::of(0..9_u32), any::<bool>(), any::<bool>()),
            class in (name(), name(), 1..3_u32),
            declared in prop::collection::vec((0..5_usize, prop::sample::select(&["true", "false", "0", "1", "7", "60", "\"yes\""][..])), 0..3),
            (left, is_spot) in (0..200_i64, any::<bool>()),
        ) {
            let admission = Admission {
                rules,
                others_need_s: limits.0.map(Seconds),
                max_output_mib_per_core: limits.1,
                refuses_reruns: limits.2,
                barred_owners: limits.3.then(|| "ann".into()).into_iter().collect(),
                speed_per_mille: None,
            };
            let class = JobClass { owner: class.0.into(), batch: class.1.into(), cores: class.2, ..JobClass::default() };
            let mut job = Ad::default();
            job.insert_value("Owner", &*class.owner);
            job.insert_value("JobBatchName", &*class.batch);
            job.insert_value("RequestCpus", i64::from(class.cores));
            for (attribute, value) in declared {
                job.insert(super::super::OF_JOBS[attribute], Expr::parse(value).unwrap());
            }
            let market = if is_spot { Market::Spot } else { Market::OnDemand };
            let text = admits(&admission, market, 0.5, Timestamp(1000 + left));
            prop_assert!(!text.contains(['$', '\\', '\n', '\'']));
            let found = Expr::parse(&text).unwrap().eval(&Ad::default(), Some(&job), 1000);
            let expected = admission.admits(&class, super::super::wishes(&job), (market, 0.5), Seconds(left));
            prop_assert_eq!(found, expected.into(), "{}", text);
        }
    }
}
