//! The fake cloud as EC2, for the faults that moto cannot play.

use std::collections::BTreeMap;

use aws_lc_rs::{digest, hmac};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::Dialect;
use super::server::{GARBAGE, Reply, Request, pairs};
use super::state::{Refusal, State, Vm};

const SECRET_KEY: &str = "not/A+realKey";
pub(super) const CREDENTIALS: &str =
    "[default]\naws_access_key_id = TEST\naws_secret_access_key = not/A+realKey\n";

type Parameters = BTreeMap<String, String>;
/// A status and its code.
type Failure = (u16, &'static str);

pub(super) fn answer(request: &Request, state: &mut State) -> Reply {
    state.notice_power_offs(Dialect::Ec2);
    let parameters = pairs(&request.body);
    let action = &parameters["Action"];
    let is_change = !action.starts_with("Describe");
    let outcome = match &**action {
        _ if state.faults.credentials_expired || is_signed(request) != Some(true) => {
            Err((401, "AuthFailure"))
        }
        _ if is_change && state.is_throttled() => Err((503, "RequestLimitExceeded")),
        "DescribeInstances" if state.faults.lists_are_garbage => {
            return Some((200, GARBAGE.into()));
        }
        "DescribeInstances" => list(&parameters, state),
        "DescribeImages" if parameters["ImageId.1"].ends_with("missing") => {
            Err((400, "InvalidAMIID.NotFound"))
        }
        "DescribeImages" => {
            Ok("<imagesSet><item><rootDeviceName>/dev/xvda</rootDeviceName></item></imagesSet>"
                .into())
        }
        "RunInstances" => run(&parameters, state),
        _ => change(action, &parameters["InstanceId.1"], state),
    };
    match outcome {
        Ok(_) if is_change && state.loses_reply() => None,
        Ok(inner) => Some((
            200,
            format!("<?xml version=\"1.0\"?>\n<{action}Response>{inner}</{action}Response>"),
        )),
        Err((status, code)) => Some((
            status,
            format!(
                "<Response><Errors><Error><Code>{code}</Code><Message>Refused.</Message></Error></Errors></Response>"
            ),
        )),
    }
}

/// Signature Version 4, over what truly arrived. moto accepts any signature.
fn is_signed(request: &Request) -> Option<bool> {
    let field = |name: &str| {
        request.headers.get("authorization")?.split([' ', ',']).find_map(|it| it.strip_prefix(name))
    };
    let (scope, names) = (field("Credential=TEST/")?, field("SignedHeaders=")?);
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let hash = |text: &str| hex(digest::digest(&digest::SHA256, text.as_bytes()).as_ref());
    let sign = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let headers =
        names.split(';').map(|name| Some(format!("{name}:{}\n", request.headers.get(name)?)));
    let canonical = format!(
        "POST\n{}\n\n{}\n{names}\n{}",
        request.path,
        headers.collect::<Option<String>>()?,
        hash(&request.body)
    );
    let signed = format!(
        "AWS4-HMAC-SHA256\n{}\n{scope}\n{}",
        request.headers.get("x-amz-date")?,
        hash(&canonical)
    );
    let key = scope.split('/').fold(format!("AWS4{SECRET_KEY}").into_bytes(), sign);
    Some(
        scope.ends_with("/us-east-1/ec2/aws4_request")
            && hex(&sign(key, &signed)) == field("Signature=")?,
    )
}

fn run(parameters: &Parameters, state: &mut State) -> Result<String, Failure> {
    let request = json!(parameters);
    match state.requests.get(&parameters["ClientToken"]) {
        Some(first) if *first == request => return Ok(String::new()),
        Some(_) => return Err((400, "IdempotentParameterMismatch")),
        None => {}
    }
    let tag =
        |number, part| parameters.get(&format!("TagSpecification.1.Tag.{number}.{part}")).cloned();
    let labels: BTreeMap<_, _> =
        (1..).map_while(|number| tag(number, "Key").zip(tag(number, "Value"))).collect();
    let script = STANDARD.decode(&parameters["UserData"]).ok().filter(|it| it.len() <= 16 << 10);
    let vm = Vm {
        name: labels["Name"].clone(),
        zone: parameters["Placement.AvailabilityZone"].clone(),
        is_spot: parameters.contains_key("InstanceMarketOptions.MarketType"),
        script: script
            .and_then(|it| String::from_utf8(it).ok())
            .ok_or((400, "InvalidParameterValue"))?,
        labels,
        request: request.clone(),
        ..Vm::default()
    };
    if vm.is_spot && state.faults.lacks_spot_role {
        return Err((403, "AuthFailure.ServiceLinkedRoleCreationNotPermitted"));
    }
    state.create(vm).map_err(|refusal| match refusal {
        Refusal::NoCapacity => (500, "InsufficientInstanceCapacity"),
        Refusal::Quota => (400, "MaxSpotInstanceCountExceeded"),
    })?;
    state.requests.insert(parameters["ClientToken"].clone(), request);
    Ok(String::new())
}

fn change(action: &str, id: &str, state: &mut State) -> Result<String, Failure> {
    let id = u64::from_str_radix(id.trim_start_matches("i-"), 16)
        .ok()
        .filter(|id| state.find(*id).is_some());
    let id = id.ok_or((400, "InvalidInstanceID.NotFound"))?;
    match action {
        "TerminateInstances" => state.delete(id),
        "StopInstances" => state.stop(id),
        "StartInstances" => state.start(id),
        _ => return Err((400, "InvalidAction")),
    }
    Ok(String::new())
}

fn list(parameters: &Parameters, state: &State) -> Result<String, Failure> {
    let key = parameters["Filter.1.Name"].trim_start_matches("tag:");
    let values: Vec<_> =
        (1..).map_while(|number| parameters.get(&format!("Filter.1.Value.{number}"))).collect();
    let passes = |vm: &Vm| {
        (if key == "Name" { Some(&vm.name) } else { vm.labels.get(key) })
            .is_some_and(|it| values.contains(&it))
    };
    let (vms, next) = state
        .page(parameters.get("NextToken").map(String::as_str), 1000, passes)
        .ok_or((503, "Unavailable"))?;
    let describe = |vm: &&Vm| {
        let tags = vm.labels.iter().map(|(key, value)| (&**key, value)).chain([("Name", &vm.name)]);
        let tags: String = tags
            .map(|(key, value)| format!("<item><key>{key}</key><value>{value}</value></item>"))
            .collect();
        format!(
            "<item><instancesSet><item><instanceId>i-{:x}</instanceId><instanceState><name>{}</name></instanceState>\
             <placement><availabilityZone>{}</availabilityZone></placement><privateIpAddress>{}</privateIpAddress>\
             <tagSet>{tags}</tagSet></item></instancesSet></item>",
            vm.id,
            if vm.is_stopped { "stopped" } else { "running" },
            vm.zone,
            vm.address(),
        )
    };
    let next = next.map(|token| format!("<nextToken>{token}</nextToken>")).unwrap_or_default();
    Ok(format!(
        "<reservationSet>{}</reservationSet>{next}",
        vms.iter().map(describe).collect::<String>()
    ))
}
