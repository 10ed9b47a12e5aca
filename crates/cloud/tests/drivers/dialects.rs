//! What is particular to each cloud: what is sent, and where credentials come from.

use polder_lab::live;
use polder_model::CloudErrorKind;
use serde_json::json;

use super::*;

#[test]
#[ignore = "needs the lab's root: run `cargo xtask test`"]
fn live_a_google_worker_ends_by_itself_and_takes_a_sites_extra_fields() {
    live(|| {
        let (fake, _folder) = fake(Dialect::Gce);
        let keys = "series = 'n2'\nkeep_stopped = '1d'\n[templates.extra]\nlabels = { team = 'physics' }\n\
            metadata.items = [{ key = 'enable-oslogin', value = 'TRUE' }]\n\
            disks = [{ type = 'SCRATCH', initializeParams = { diskType = 'zones/{zone}/diskTypes/local-ssd' } }]";
        let mut rig = Rig::new(Dialect::Gce, &config(Dialect::Gce, &fake.provider_keys, keys));
        let order = rig.rent("w-1");
        let body = fake.vms().remove(0).request;
        let is_deleted_after = |body: &serde_json::Value, order: &RentOrder| {
            let deadline = order.ends_at.unwrap() + Seconds(30);
            body["scheduling"]["terminationTime"] == deadline.to_string()
        };
        assert!(is_deleted_after(&body, &order));
        assert_eq!(body["scheduling"]["instanceTerminationAction"], "DELETE");
        assert_eq!(body["machineType"], "zones/test-east1-a/machineTypes/n2-custom-2-4096");
        assert_eq!(body["labels"], json!({ "polder-owner": OWNER, "team": "physics" }));
        assert_eq!([0, 1].map(|disk| body["disks"][disk]["autoDelete"].as_bool()), [Some(true); 2]);
        assert_eq!(
            body["disks"][1]["initializeParams"]["diskType"],
            "zones/test-east1-a/diskTypes/local-ssd"
        );
        assert_eq!(body["metadata"]["items"].as_array().unwrap().len(), 3);
        assert!(body.get("serviceAccounts").is_none());

        let worker = rig.list().unwrap().remove(0);
        rig.tell(Action::StopInstance, &worker);
        rig.wait_until(|listed| listed[0].state == InstanceState::Stopped);
        let ends_at = Some(SystemClock.now() + Seconds::hours(1));
        let again = RentOrder { restarts: Some(worker.id), ends_at, ..rig.order("w-1") };
        rig.send(&again);
        rig.wait_until(|listed| listed[0].state == InstanceState::Running);
        let vm = fake.vms().remove(0);
        assert!(vm.script.contains(&*again.request_id) && is_deleted_after(&vm.request, &again));
    });
}

#[test]
#[ignore = "needs the lab's root: run `cargo xtask test`"]
fn live_credentials_come_only_from_the_source_that_is_named() {
    live(|| {
        let list_with = |dialect, credentials: &dyn Fn(&str, &Path) -> String| {
            let (fake, folder) = fake(dialect);
            let (keys, _) = fake.provider_keys.split_once("credentials").unwrap();
            let host = keys.split("http://").nth(1).unwrap().split('\'').next().unwrap();
            let keys = format!("{keys}credentials = {{ {} }}", credentials(host, folder.path()));
            Rig::new(dialect, &config(dialect, &keys, "")).list().map(drop)
        };
        let command = |script: &'static str| {
            move |_: &str, _: &Path| {
                format!("source = 'command', command = ['sh', '-c', {script:?}]")
            }
        };
        let file = |text: &'static str| {
            move |_: &str, folder: &Path| {
                std::fs::write(folder.join("keys"), text).unwrap();
                format!("source = 'file', path = '{}/keys', profile = 'farm'", folder.display())
            }
        };
        assert_eq!(list_with(Dialect::Gce, &command("echo ya29.test")), Ok(()));
        assert_eq!(
            list_with(Dialect::Gce, &|host, _| format!("source = 'metadata', host = '{host}'")),
            Ok(())
        );
        let process =
            r#"echo '{{"Version": 1, "AccessKeyId": "TEST", "SecretAccessKey": "not/A+realKey"}}'"#;
        assert_eq!(list_with(Dialect::Ec2, &command(process)), Ok(()));
        let from_windows = "\u{feff}[default]\r\naws_access_key_id=OTHER\r\n\r\n[profile farm]\r\n\
            AWS_ACCESS_KEY_ID = TEST\r\naws_secret_access_key = not/A+realKey\r\naws_session_token = x\r\n";
        assert_eq!(list_with(Dialect::Ec2, &file(from_windows)), Ok(()));

        let wrong_key = "[farm]\naws_access_key_id = TEST\naws_secret_access_key = sesame\n";
        for (outcome, cause) in [
            (
                list_with(Dialect::Gce, &command("echo sesame; echo log in again >&2; exit 1")),
                "log in again",
            ),
            (list_with(Dialect::Gce, &command("echo open sesame")), "and nothing else"),
            (list_with(Dialect::Ec2, &command("echo sesame")), "lacks AccessKeyId"),
            (list_with(Dialect::Ec2, &file(wrong_key)), "refuses the credentials"),
            (
                list_with(Dialect::Ec2, &|_, _| "source = 'environment'".into()),
                "lacks AWS_ACCESS_KEY_ID",
            ),
        ] {
            let error = outcome.unwrap_err();
            assert_eq!(error.kind, CloudErrorKind::Denied);
            assert!(error.message.contains(cause) && !error.message.contains("sesame"), "{error}");
        }
    });
}

#[test]
#[ignore = "needs the lab's root: run `cargo xtask test`"]
fn live_an_ec2_worker_is_terminated_by_its_own_power_off() {
    live(|| {
        let (fake, _folder) = fake(Dialect::Ec2);
        let keys = "extra = { Tags = { team = 'a=b c' }, SecurityGroupId = ['sg-1', 'sg-2'], IamInstanceProfile.Name = 'w' }";
        let mut rig = Rig::new(Dialect::Ec2, &config(Dialect::Ec2, &fake.provider_keys, keys));
        rig.rent("w-1");
        let vm = fake.vms().remove(0);
        for (key, value) in [
            ("InstanceInitiatedShutdownBehavior", "terminate"),
            ("BlockDeviceMapping.1.DeviceName", "/dev/xvda"),
            ("BlockDeviceMapping.1.Ebs.DeleteOnTermination", "true"),
            ("SecurityGroupId.2", "sg-2"),
            ("IamInstanceProfile.Name", "w"),
        ] {
            assert_eq!(vm.request[key], value);
        }
        assert_eq!(vm.labels["team"], "a=b c");

        let hook = format!("startup_hook = '{}'", "x".repeat(17_000));
        let mut rig = Rig::new(Dialect::Ec2, &config(Dialect::Ec2, &fake.provider_keys, &hook));
        let order = rig.order("w-2");
        rig.send(&order);
        assert!(rig.failure().message.contains("EC2 takes 16 KiB"));
    });
}

#[test]
#[ignore = "needs the lab's root: run `cargo xtask test`"]
fn live_orders_that_wait_for_their_turn_can_be_withdrawn() {
    live(|| {
        let (fake, _folder) = fake(Dialect::Ec2);
        let mut rig = Rig::new(Dialect::Ec2, &config(Dialect::Ec2, &fake.provider_keys, ""));
        for number in 0..500 {
            let order = rig.order(&format!("w-{number}"));
            rig.send(&order);
        }
        rig.clouds.withdraw_orders();
        let withdrawn = rig.clouds.failures();
        assert!(!withdrawn.is_empty());
        assert!(withdrawn.iter().all(|it| it.1.message.contains("before its turn")));
        rig.wait_until(|listed| listed.len() + withdrawn.len() == 500);
    });
}

#[test]
#[ignore = "needs the lab's root: run `cargo xtask test`"]
fn live_a_type_that_a_google_zone_lacks_is_a_shortage_of_that_zone_alone() {
    live(|| {
        let (fake, _folder) = fake(Dialect::Gce);
        let mut rig = Rig::on(Dialect::Gce, &fake);
        fake.set_faults(|it| it.lacking_the_type = vec![rig.zones[0].into()]);
        let order = rig.order("w-1");
        rig.send(&order);
        let error = rig.failure();
        assert_eq!(error.kind, CloudErrorKind::NoCapacity, "{error}");
        rig.zones.reverse();
        rig.rent("w-2");
    });
}

#[test]
#[ignore = "needs the lab's root: run `cargo xtask test`"]
fn live_a_first_ec2_spot_launch_says_how_to_make_the_role() {
    live(|| {
        let (fake, _folder) = fake(Dialect::Ec2);
        let mut rig = Rig::on(Dialect::Ec2, &fake);
        fake.set_faults(|it| it.lacks_spot_role = true);
        let order = rig.order("w-1");
        rig.send(&order);
        let error = rig.failure();
        assert!(error.message.contains("aws iam create-service-linked-role"), "{error}");
    });
}
