use std::fs;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;

const BY_PASSWORD: &str = "\
# From Horizon.
clouds:
  campus:
    auth:
      auth_url: https://keystone.invalid:5000
      username: \"ada\"
      project_id: 12345678e90123456789012345678901
      project_name: \"physics\"
      user_domain_name: \"staff\"
      password: sesame
    regions:
    - RegionOne
    interface: \"public\"
    identity_api_version: 3
";

fn read_files(clouds: &[u8], secure: Option<&str>, cloud: Option<&str>) -> Result<Account, String> {
    let folder = TempDir::new().expect("a temporary folder");
    let path = folder.path().join("clouds.yaml");
    fs::write(&path, clouds).expect("it is writable");
    if let Some(text) = secure {
        fs::write(folder.path().join("secure.yaml"), text).expect("it is writable");
    }
    read(&path, cloud)
}

fn password(account: &Account) -> &Value {
    &account.login["auth"]["identity"]["password"]["user"]["password"]
}

#[test]
fn the_forms_that_people_save_mean_the_same() {
    let user = json!({ "name": "ada", "domain": { "name": "staff" }, "password": "sesame" });
    let login = json!({ "auth": {
        "identity": { "methods": ["password"], "password": { "user": user } },
        "scope": { "project": { "id": "12345678e90123456789012345678901" } },
    } });
    let changed = |from, to| BY_PASSWORD.replace(from, to).into_bytes();
    let utf16 =
        format!("\u{feff}{BY_PASSWORD}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let merged = "base: &base\n  auth_type: password\nclouds:\n  campus:\n    <<: *base\n";
    let secure = "clouds:\n  campus:\n    auth:\n      password: sesame\n  other:\n";
    for (text, secure) in [
        (BY_PASSWORD.into(), None),
        (utf16, None),
        (changed("\n", "\r\n"), None),
        (changed("\n", " \n\n"), None),
        (changed(":5000", ":5000/v3/"), None),
        (changed(":5000", ":5000/v2.0"), None),
        (changed("      password", "    password"), None),
        (changed("project_id", "tenant_id"), None),
        (changed("user_domain_name", "domain_name"), None),
        (changed("interface: \"public\"", "endpoint_type: publicURL\n    verify: True"), None),
        (changed("- RegionOne", "- name: RegionOne\n      values: { networks: [] }"), None),
        (changed("clouds:\n  campus:\n", merged), None),
        (changed("password: sesame", "password:"), Some(secure)),
        (changed("password: sesame", "password: old"), Some(secure)),
        (BY_PASSWORD.into(), Some("# Nothing yet.\n")),
    ] {
        let account = read_files(&text, secure, None).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(account.login, login);
        let Account { auth_url, region, interface, verifies, .. } = account;
        assert_eq!(
            (&*auth_url, region.as_deref(), &*interface, verifies),
            ("https://keystone.invalid:5000", Some("RegionOne"), "public", true)
        );
    }
}

#[test]
fn each_mistake_names_its_cause_and_not_the_password() {
    let changed = |from, to| BY_PASSWORD.replace(from, to);
    let two = format!("{BY_PASSWORD}  other:\n    profile: vendor\n");
    for (text, cloud, cause) in [
        (String::new(), None, "no entry under `clouds:`"),
        (two.clone(), None, "several clouds; set credentials.cloud to one of: campus, other"),
        (two.clone(), Some("Campus"), "has no cloud \"Campus\""),
        (two, Some("other"), "has only a profile"),
        (BY_PASSWORD.repeat(2), None, "repeats a key at line 16"),
        ("export OS_PASSWORD=sesame\n".into(), None, "is an openrc script"),
        (changed("password: sesame", "#"), None, "lacks password; add it"),
        (changed("sesame", "*sesame"), None, "at line 10; indent with spaces"),
        (changed("sesame", "!sesame"), None, "password"),
        (changed("      password", "\tpassword"), None, "indent with spaces"),
        (changed("https", "http"), None, "needs an auth_url with https://"),
        (changed("https://", "https://ada:sesame@"), None, "needs an auth_url"),
        (changed("identity_api_version: 3", "auth_type: v3oidcpassword"), None, "polder lacks"),
        (changed("identity_api_version: 3", "verify: ca.pem"), None, "goes in cacert"),
        (changed("identity_api_version: 3", "cert: me.pem"), None, "client certificate"),
    ] {
        let error = read_files(text.as_bytes(), None, cloud).err().expect(cause);
        assert!(error.contains(cause) && !error.contains("sesame"), "{cause}: {error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_password_stays_text(bare in "[0-9][0-9a-fox_.]{0,8}|yes|No|true|\\.inf", any in "\\PC{1,20}") {
        let quoted = format!("'{}'", any.replace('\'', "''"));
        for (written, meant) in [(&bare, &bare), (&quoted, &any)] {
            let account = read_files(BY_PASSWORD.replace("sesame", written).as_bytes(), None, None);
            prop_assert_eq!(account.map(|it| password(&it).clone()), Ok(json!(meant)));
        }
    }

    #[test]
    fn damage_never_shows_the_password(at in 0..BY_PASSWORD.len(), cut in 0..12usize, put in "[ \t\n:#&*!|>'\"{\\[-]{0,3}") {
        let mut text = BY_PASSWORD.to_owned();
        text.replace_range(at..(at + cut).min(text.len()), &put);
        let error = read_files(text.as_bytes(), None, None).err().unwrap_or_default();
        prop_assert!(!error.contains("sesame"), "{}", error);
    }
}
