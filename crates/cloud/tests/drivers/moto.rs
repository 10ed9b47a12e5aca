//! The EC2 driver against moto, which others wrote from AWS's own description of its API.

use std::net::TcpStream;
use std::process::{Command, Stdio};

use polder_lab::live;

use super::*;

#[test]
#[ignore = "needs moto: run `cargo xtask test`"]
fn live_ec2_works_with_moto() {
    live(|| {
        let mut server = Command::new("python3");
        server.args(["-m", "moto.server", "-p", "5000"]).env("AWS_EC2_METADATA_DISABLED", "true");
        let mut server = server.stderr(Stdio::null()).spawn().unwrap();
        wait_for("moto to listen", 120, || TcpStream::connect("127.0.0.1:5000").is_ok());
        std::fs::write("/tmp/keys", "[default]\naws_access_key_id = a\naws_secret_access_key = b")
            .unwrap();
        let keys = "driver = 'ec2'\nregion = 'us-east-1'\nendpoint = 'http://127.0.0.1:5000'\n\
                    timeout = '3m'\ncredentials = { source = 'file', path = '/tmp/keys' }";
        contract::rent_stop_restart_and_delete(&mut Rig::new(
            Dialect::Ec2,
            &config(Dialect::Ec2, keys, ""),
        ));
        server.kill().and_then(|()| server.wait()).unwrap();
    });
}
