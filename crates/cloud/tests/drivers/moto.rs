//! The EC2 driver against moto, which others wrote from AWS's own description of its API.

use std::net::TcpStream;
use std::process::{Command, Stdio};

use polder_lab::{live, output_of};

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
        a_subnet_and_groups_go_into_a_network_interface(keys);
        server.kill().and_then(|()| server.wait()).unwrap();
    });
}

/// Like EC2, moto refuses a subnet beside an interface.
fn a_subnet_and_groups_go_into_a_network_interface(provider_keys: &str) {
    let ask = |request: &str, tag: &str| {
        let signed =
            "Authorization: AWS4-HMAC-SHA256 Credential=a/20270101/us-east-1/ec2/aws4_request";
        let arguments = ["-s", "-H", signed, "-d", request, "http://127.0.0.1:5000/"];
        let answer = output_of(Command::new("curl").args(arguments));
        let values = answer.split(tag).skip(1).filter_map(|it| it.split('<').next());
        values.map(str::to_owned).collect::<Vec<_>>()
    };
    let subnet =
        ask("Action=DescribeSubnets", "<subnetId>").pop().expect("moto has default subnets");
    let group =
        ask("Action=CreateSecurityGroup&GroupName=w&GroupDescription=w", "<groupId>").remove(0);
    let extra = format!(
        "[templates.extra]\nSecurityGroupId = ['{group}']\n\
         NetworkInterface = [{{ DeviceIndex = 0, AssociatePublicIpAddress = false }}]"
    );
    let config = config(Dialect::Ec2, provider_keys, &extra).replace("us-east-1b", &subnet);
    let mut rig = Rig::new(Dialect::Ec2, &config);
    let order = RentOrder { zone: subnet.into(), ..rig.order("w-9") };
    rig.send(&order);
    assert_eq!(rig.wait_for_state("w-9", InstanceState::Running).zone, order.zone);
    assert!(ask("Action=DescribeNetworkInterfaces", "<groupId>").contains(&group));
}
