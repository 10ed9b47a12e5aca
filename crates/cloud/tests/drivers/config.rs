//! Configs that cannot work are refused before anything is rented.

use super::*;

const GOOGLE: &str = "driver = 'gce'\nproject = 'p'\ncredentials = { source = 'file', path = 'k' }";
const AWS: &str = "driver = 'ec2'\nregion = 'us-east-1'\ncredentials = { source = 'environment' }";

const OPENSTACK: &str = "driver = 'openstack'\ncredentials = { source = 'file', path = 'c' }";

fn refusal(text: &str) -> String {
    match toml::from_str::<CloudPolicy>(text) {
        Err(error) => error.message().to_owned(),
        Ok(policy) => polder_cloud::validate(&policy)
            .and_then(|()| polder_cloud::validate_join(&policy))
            .map_or_else(|it| format!("{}: {}", it.place, it.message), |()| "accepted".into()),
    }
}

#[test]
fn each_mistake_names_its_place_and_cause() {
    let (google, aws) = (config(Dialect::Gce, GOOGLE, "#more"), config(Dialect::Ec2, AWS, "#more"));
    let openstack = config(Dialect::OpenStack, OPENSTACK, "#more");
    assert_eq!([refusal(&google), refusal(&aws), refusal(&openstack)], ["accepted"; 3]);
    for (valid, from, to, cause) in [
        (&google, "cores = 2", "cores = 3", "shapes.0.machine_type: custom-3-4096 cannot exist"),
        (&google, "'4GiB'", "'2.5GB'", "steps of 256 MiB; write \"2560MiB\""),
        (&google, "'4GiB'", "'64GiB'", "from 1844 to 13312 MiB"),
        (&google, "'4GiB'", "'4GiB', machine_type = 'n2-standard-1'", "has 1 cores, not 2"),
        (&google, "'4GiB'", "'4GiB', machine_type = 'c5.large'", "not a machine type"),
        (&google, "'4GiB'", "'4GiB', disk = '5GiB'", "disk: must be from 10GiB"),
        (&google, "#more", "extra.labels = { Team = 'x' }", "is not a label"),
        (&google, "#more", "extra.labels = { polder-owner = 'x' }", "is not a label"),
        (
            &google,
            "#more",
            "extra.scheduling.maxRunDuration.seconds = '9'",
            "polder sets scheduling.maxRunDuration",
        ),
        (&google, "#more", "extra.scheduling = 1", "scheduling must be a table"),
        (&google, "#more", "lifetime = '30d'", "lifetime: must be at most 14d"),
        (&google, "#more", "lifetime = '5m'", "longer than boot_timeout"),
        (&google, "#more", "speed = nan", "speed: must be"),
        (&google, "name = 'worker'", "name = 'Worker_1'", "small letters"),
        (&google, "max_cores = 10", "", "nothing limits this shape"),
        (&google, "max_cores = 10", "budget.day = '-$5'", "not an amount of US dollars"),
        (&google, "max_cores = 10", "budget.day = '12,50'", "decimals with a point"),
        (
            &google,
            "max_cores = 10",
            "budget = { hour = 50, day = 20 }",
            "budget.hour: the hour's budget is more",
        ),
        (
            &google,
            "max_cores = 10",
            "primary_accounts = ['p']",
            "test workers pass every shape's max",
        ),
        (&google, "credentials", "#", "polder never looks for any"),
        (
            &google,
            "project = 'p'",
            "project = 'p'\nendpoint = 'http://example.org'",
            "must be an https://",
        ),
        (&google, "test-east1-a", "test-east1", "zones: must list zones"),
        (
            &google,
            "signing_key_file = 'key'",
            "signing_key_file = '/etc/condor/passwords.d/POOL'",
            "not the pool's own",
        ),
        (&aws, ", machine_type = 'c5.large'", "", "EC2 needs a machine_type"),
        (&aws, "#more", "keep_stopped = '1h'", "only at Google"),
        (&aws, "#more", "extra.Tags = { 'aws:x' = 'y' }", "is not a tag"),
        (&aws, "#more", "extra.BlockDeviceMapping = [{ DeviceName = 'sdb' }]", "the root disk"),
        (&aws, "#more", "extra.MaxCount = 9", "polder sets MaxCount"),
        (&google, "path = 'k'", "path = 'k', cloud = 'c'", "OpenStack a clouds.yaml"),
        (&openstack, "path = 'c'", "path = 'c', profile = 'p'", "cloud = \"NAME\""),
        (&openstack, ", machine_type = 'm1.small'", "", "needs a flavour"),
        (&openstack, "driver", "endpoint = 'https://a.invalid'\ndriver", "come from clouds.yaml"),
        (&openstack, "#more", "keep_stopped = '1h'", "only at Google"),
        (&openstack, "#more", "extra.config_drive = true", "jobs could read"),
        (&openstack, "#more", "extra.network = 'a'", "expected one of `networks`"),
        (&openstack, "#more", "extra.networks = 'a'", "extra: networks: invalid type"),
        (&openstack, "#more", "extra.metadata.polder-owner = 'a'", "cannot be metadata"),
        (&aws, "'environment'", "'metadata'", "AWS a file"),
    ] {
        let found = refusal(&valid.replace(from, to));
        assert!(found.contains(cause), "{to}: {found}");
    }
}
