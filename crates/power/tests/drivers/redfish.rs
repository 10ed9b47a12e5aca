//! Redfish against stand-in controllers that misbehave in ways that the emulator does not.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::*;

const SYSTEMS: &str = "/redfish/v1/Systems";

struct Controller {
    address: SocketAddr,
    posts: Arc<Mutex<Vec<String>>>,
}

impl Controller {
    /// `answer` gives, for a path, the status with any headers, and the body.
    fn new(answer: impl Fn(&str) -> (String, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let controller = Self { address: listener.local_addr().unwrap(), posts: Arc::default() };
        let posts = controller.posts.clone();
        thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = BufReader::new(stream.unwrap());
                let lines = (&mut stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                if let Some(length) = head.iter().find_map(|it| it.strip_prefix("Content-Length: "))
                {
                    let mut body = String::new();
                    (&mut stream).take(length.parse().unwrap()).read_to_string(&mut body).unwrap();
                    posts.lock().unwrap().push(format!("{path} {body}"));
                }
                let (status, body) = answer(path);
                let _ = write!(stream.get_mut(), "HTTP/1.0 {status}\r\n\r\n{body}");
            }
        });
        controller
    }

    fn with_one_system(system: serde_json::Value) -> Self {
        Self::new(move |path| if path == SYSTEMS { members(&["/1"]) } else { ok(&system) })
    }

    fn carry_out(&self, keys: &str, action: Action) -> Result<(), String> {
        let site = Site::new();
        carry_out(&mut drivers(&site, "2m", &group("*", self.address, keys)), action)
    }

    fn posts(&self) -> Vec<String> {
        self.posts.lock().unwrap().clone()
    }
}

fn drivers(site: &Site, timeout: &str, groups: &str) -> Drivers {
    site.write("password", "sesame\r\n", 0o600);
    site.drivers(&format!("timeout = '{timeout}'\n{groups}"))
}

fn group(names: &str, address: SocketAddr, keys: &str) -> String {
    format!(
        "[[machines]]\nnames = ['{names}']\nwake = 'redfish'\nsleep = 'redfish'\n[machines.bmc]\n\
         address = '{address}'\ntls = 'off'\nuser = 'admin'\npassword_file = 'password'\n{keys}\n"
    )
}

fn ok(body: &serde_json::Value) -> (String, String) {
    ("200 OK".into(), body.to_string())
}

fn members(links: &[&str]) -> (String, String) {
    ok(&json!({"Members": links.iter().map(|link| json!({"@odata.id": link})).collect::<Vec<_>>()}))
}

fn redirect(location: &str) -> (String, String) {
    (format!("308 Moved\r\nLocation: {location}"), String::new())
}

fn system(state: &str, target: &str) -> serde_json::Value {
    json!({"PowerState": state, "Actions": {"#ComputerSystem.Reset": {"target": target}}})
}

#[test]
fn only_a_change_of_state_is_asked_for_and_never_by_force() {
    for (state, kind) in [("On", "GracefulShutdown"), ("PoweringOff", "On")] {
        let controller = Controller::with_one_system(system(state, "/reset"));
        controller.carry_out("", wake("pc1")).unwrap();
        controller.carry_out("", sleep("pc1")).unwrap();
        assert_eq!(controller.posts(), [format!("/reset {{\"ResetType\":\"{kind}\"}}")]);
    }
    let mut blunt = system("On", "/reset");
    blunt["Actions"]["#ComputerSystem.Reset"]["ResetType@Redfish.AllowableValues"] =
        json!(["On", "ForceOff"]);
    let controller = Controller::with_one_system(blunt);
    assert_fails(controller.carry_out("", sleep("pc1")), "does not offer");
    assert!(controller.posts().is_empty());
}

#[test]
fn one_of_several_systems_must_be_named() {
    let controller = Controller::new(|path| match path {
        SYSTEMS => redirect("/redfish/v1/Systems/"),
        "/redfish/v1/Systems/" => members(&["/redfish/v1/Systems/a", "/redfish/v1/Systems/b/"]),
        _ => ok(&system("Off", &format!("{path}/reset"))),
    });
    assert_fails(controller.carry_out("", wake("b.test")), "several systems: a, b; name");
    controller.carry_out("system = '{host}'", wake("b.test")).unwrap();
    assert_eq!(controller.posts(), ["/redfish/v1/Systems/b/reset {\"ResetType\":\"On\"}"]);
}

#[test]
fn no_link_takes_the_password_elsewhere() {
    let elsewhere = TcpListener::bind("127.0.0.1:0").unwrap();
    let link = format!("//{}/x", elsewhere.local_addr().unwrap());
    let answering = |answer: (String, String)| Controller::new(move |_| answer.clone());
    for controller in [
        answering(redirect(&format!("http:{link}"))),
        answering(members(&[&link])),
        Controller::with_one_system(system("Off", &link)),
    ] {
        assert_fails(controller.carry_out("", wake("pc1")), "points elsewhere");
    }
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());
}

#[test]
fn bad_answers_give_a_cause_without_the_password() {
    for (status, body, cause) in [
        ("200 OK", "<html>".into(), "not Redfish's JSON"),
        ("200 OK", "[]".into(), "lists no system"),
        ("200 OK", " ".repeat(2 << 20), "larger than"),
        ("307 Again\r\nLocation: /", String::new(), "without end"),
        ("500 Oh", json!({"error": {"message": "bad sesame"}}).to_string(), "Systems: bad ***"),
    ] {
        let controller = Controller::new(move |_| (status.into(), body.clone()));
        assert_fails(controller.carry_out("", wake("pc1")), cause);
    }
}

#[test]
fn an_answer_that_trickles_for_ever_is_given_up() {
    let (site, listener) = (Site::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let drivers = &mut drivers(&site, "1s", &group("*", listener.local_addr().unwrap(), ""));
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).read_line(&mut String::new()).unwrap();
        let _ = stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n");
        while stream.write_all(b" ").is_ok() {
            thread::sleep(Duration::from_millis(100));
        }
    });
    assert_fails(carry_out(drivers, sleep("pc1")), "1s");
}

#[test]
fn a_hundred_hung_controllers_do_not_delay_a_healthy_one() {
    let (site, hung) = (Site::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let healthy = Controller::with_one_system(system("Off", "/reset"));
    let groups = group("hung*", hung.local_addr().unwrap(), "") + &group("*", healthy.address, "");
    let drivers = &mut drivers(&site, "10m", &groups);
    (0..100).for_each(|number| drivers.begin(&sleep(&format!("hung{number}"))));
    let _held_open: Vec<_> = hung.incoming().take(100).collect();
    drivers.begin(&wake("pc1"));
    assert_eq!(first_ended(drivers), [(wake("pc1"), Ok(()))]);
}
