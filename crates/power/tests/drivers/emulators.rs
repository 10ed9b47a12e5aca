//! IPMI against pyghmi's `fakebmc`, and Redfish against `sushy-emulator`.

use std::net::{TcpStream, UdpSocket};
use std::process::{Child, Command};

use polder_lab::{live, output_of, wait_for};

use super::*;

/// Ends with the sandbox. What it prints goes to the file `log`.
fn start(site: &Site, module: &str, arguments: &str) -> Child {
    let script = format!("exec python3 -u -m {module} {arguments} > log 2>&1");
    Command::new("sh").args(["-c", &script]).current_dir(site.path()).spawn().unwrap()
}

fn end(mut emulator: Child) {
    emulator.kill().unwrap();
    emulator.wait().unwrap();
}

fn group(names: &str, driver: &str, bmc: &str) -> String {
    format!(
        "[[machines]]\nnames = ['{names}']\nwake = '{driver}'\nsleep = '{driver}'\n\
         bmc = {{user = 'admin', password_file = 'secret', {bmc}}}\n"
    )
}

#[test]
#[ignore = "needs ipmitool and pyghmi"]
fn live_ipmi_switches_fakebmc_while_other_controllers_hang() {
    live(|| {
        let site = Site::new();
        let emulator = start(&site, "pyghmi.cmd.fakebmc", "--port 6230");
        wait_for("fakebmc", 120, || !output_of(Command::new("ss").arg("-Hlun")).is_empty());
        let _hung = UdpSocket::bind("127.0.0.1:623").unwrap();
        let drivers = &mut site.drivers(&format!(
            "timeout = '2m'\n{}{}",
            group("hung*", "ipmi", "address = '127.0.0.1', privilege = 'operator'"),
            group("*", "ipmi", "address = '127.0.0.1', port = 6230, cipher_suite = 3"),
        ));

        site.write("secret", "not-this-one\n", 0o600);
        let error = carry_out(drivers, wake("pc1")).unwrap_err();
        assert!(error.contains("the login") && !error.contains("not-this-one"), "{error}");

        site.write("secret", "password\n", 0o600);
        for action in [sleep("pc1"), wake("pc1"), wake("pc1"), sleep("pc1"), sleep("pc1")] {
            carry_out(drivers, action).unwrap();
        }
        assert_eq!(site.read("log"), "powered on\npolitely shut down the system\n");

        (0..20).for_each(|number| drivers.begin(&wake(&format!("hung{number}"))));
        let processes = || output_of(Command::new("ps").args(["-eww", "-o", "args"]));
        wait_for("all to hang", 60, || processes().matches("-L OPERATOR").count() == 20);
        // ipmitool overwrites a password that it was given with -P.
        let listed = processes();
        assert!(!listed.contains("password") && !listed.contains(" -P "), "{listed}");
        drivers.begin(&wake("pc1"));
        assert_eq!(first_ended(drivers), [(wake("pc1"), Ok(()))]);
        end(emulator);
    });
}

const SET_UP_SUSHY: &str = r#"
new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2"
$new -subj /CN=authority -keyout ca.key -out ca.pem
$new -subj /CN=other -keyout other.key -out other.pem
$new -subj /CN=bmc -keyout bmc.key -out bmc.pem -CA ca.pem -CAkey ca.key \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE
python3 -c 'import bcrypt; print("admin:" + bcrypt.hashpw(b"sesame", bcrypt.gensalt(4)).decode())' > users
cat > sushy.conf <<END
SUSHY_EMULATOR_AUTH_FILE = '$PWD/users'
SUSHY_EMULATOR_STATE_DIR = '$PWD'
SUSHY_EMULATOR_FAKE_SYSTEMS = [{'uuid': 'only', 'name': 'fake', 'power_state': 'Off', 'nics': []}]
END
"#;

#[test]
#[ignore = "needs sushy-tools"]
fn live_redfish_switches_sushy_over_tls() {
    live(|| {
        let site = Site::new();
        output_of(Command::new("sh").args(["-ec", SET_UP_SUSHY]).current_dir(site.path()));
        let emulator = start(
            &site,
            "sushy_tools.emulator.main",
            "--fake --config $PWD/sushy.conf -i 127.0.0.1 -p 443 \
             --ssl-certificate bmc.pem --ssl-key bmc.key",
        );
        wait_for("sushy", 120, || TcpStream::connect("127.0.0.1:443").is_ok());
        let groups = [
            ("pc1", "ca_file = 'ca.pem'"),
            ("unverified", "tls = 'unverified', system = 'only'"),
            ("stranger", "ca_file = 'other.pem'"),
            ("default", "port = 443"),
        ]
        .map(|(name, keys)| group(name, "redfish", &format!("address = '127.0.0.1', {keys}")));
        let drivers = &mut site.drivers(&format!("timeout = '2m'\n{}", groups.concat()));

        site.write("secret", "wrong", 0o600);
        assert_fails(carry_out(drivers, wake("pc1")), "401");
        site.write("secret", "sesame", 0o600);
        assert_fails(carry_out(drivers, wake("stranger")), "bmc.ca_file");
        assert_fails(carry_out(drivers, wake("default")), "bmc.ca_file");

        let client = reqwest::blocking::Client::builder().tls_danger_accept_invalid_certs(true);
        let client = client.build().unwrap();
        let is = |state: &str| {
            let request = client.get("https://127.0.0.1/redfish/v1/Systems/only");
            let answer = request.basic_auth("admin", Some("sesame")).send().unwrap();
            serde_json::from_reader::<_, serde_json::Value>(answer).unwrap()["PowerState"] == state
        };
        assert!(is("Off"));
        carry_out(drivers, wake("pc1")).unwrap();
        wait_for("the power to come on", 60, || is("On"));
        carry_out(drivers, sleep("unverified")).unwrap();
        wait_for("the power to go off", 60, || is("Off"));
        end(emulator);
    });
}

#[test]
#[ignore = "needs openssl"]
fn live_redfish_names_the_cause_when_a_controller_has_only_old_ciphers() {
    live(|| {
        let site = Site::new();
        site.write("secret", "sesame", 0o600);
        let run = |script: &str| {
            let mut command = Command::new("sh");
            command
                .args(["-c", &format!("exec openssl {script} >log 2>&1")])
                .current_dir(site.path());
            command
        };
        output_of(&mut run("req -x509 -newkey rsa:2048 -noenc -subj /CN=bmc -keyout key -out pem"));
        for (port, offer) in [
            (8001, "-tls1_2 -cipher AES256-GCM-SHA384"),
            (8002, "-tls1_2 -cipher DHE-RSA-AES256-GCM-SHA384:ECDHE-RSA-AES256-SHA"),
            (8003, "-tls1 -cipher DEFAULT@SECLEVEL=0"),
        ] {
            let serve =
                format!("s_server -www -key key -cert pem -accept 127.0.0.1:{port} {offer}");
            let controller = run(&serve).spawn().unwrap();
            wait_for("it to listen", 60, || TcpStream::connect(("127.0.0.1", port)).is_ok());
            let bmc = format!("address = '127.0.0.1', port = {port}, tls = 'unverified'");
            let drivers = &mut site.drivers(&group("pc1", "redfish", &bmc));
            assert_fails(carry_out(drivers, wake("pc1")), "with an ECDHE cipher");
            end(controller);
        }
    });
}
