//! Scratch space and tokens, through a portal on loopback that has no pool.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use polder_lab::wait_for;
use serde_json::Value;

use crate::program::{Ran, Site, assert_has};

const PORTAL: &str = "portal --listen 127.0.0.1:0";

/// Sends the start of a request, and leaves the connection open.
fn begin(url: &str, token: &str, request: &str, length: u64) -> TcpStream {
    let mut stream = TcpStream::connect(url.replace("http://localhost", "127.0.0.1"))
        .expect("the portal listens");
    let headers = format!(
        "Authorization: Bearer {}\r\nContent-Type: application/json\r\nConnection: close",
        token.trim()
    );
    write!(
        stream,
        "{request} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\nContent-Length: {length}\r\n\r\n"
    )
    .expect("the portal reads");
    stream
}

fn answer(mut stream: TcpStream, body: &[u8]) -> String {
    let mut answer = String::new();
    let _ = stream.write_all(body);
    let _ = stream.read_to_string(&mut answer);
    answer
}

#[test]
fn each_user_has_a_space_of_their_own_within_a_quota() {
    let host = Site::new();
    host.write("polder.toml", "[scratch]\nquota = '10kB'\nquotas = { bob = '1MB' }");
    let (_portal, url) = host.portal(PORTAL);
    let (alice, bob) = (host.guest("alice", &url), host.guest("bob", &url));
    let odd = "a b&path=%2e?#\n例";
    fs::create_dir_all(alice.path("data/deep")).unwrap();
    alice.write(&format!("data/deep/{odd}"), [1; 6000]);
    alice.ok("scratch put data");
    alice.ok("scratch get data copy");
    assert_eq!(fs::read(alice.path(&format!("copy/deep/{odd}"))).unwrap(), [1; 6000]);
    assert_has(&alice.error("scratch get data/deep copy"), &["give --force"]);

    alice.write("more", [2; 5000]);
    assert_has(&alice.error("scratch put more"), &["5.0 kB does not fit", "6.0 kB of 10.0 kB"]);
    assert_eq!(
        Ran::of(alice.command("scratch put more").arg(format!("data/deep/{odd}"))).code,
        Some(0)
    );
    alice.analysis("true");
    let elsewhere = alice.run("job submit ana --local --dry-run -- ./run.sh");
    assert_has(&elsewhere.stderr, &["give --local to every command"]);
    assert_has(&alice.ok("scratch quota"), &["5.0 kB of 10.0 kB is used, by 1 file"]);

    assert_has(&bob.ok("scratch info"), &["of bob", "0 B of 1.0 MB"]);
    assert_has(&bob.error("scratch get data"), &["is not in your scratch space"]);
    assert_has(&bob.error("scratch ls ../../alice/files"), &["leaves its folder"]);
    let volume = host.path("state/portal/scratch/volume");
    std::os::unix::fs::symlink(volume.join("alice/files"), volume.join("bob/files/link")).unwrap();
    assert_has(&bob.error("scratch get link/data"), &["leads through a link"]);

    assert_has(&alice.error("scratch rm data"), &["give -r"]);
    assert_has(&alice.error("scratch rm -r /"), &["the whole of"]);
    alice.ok("scratch rm -r data");
    assert_eq!(alice.json("scratch ls"), serde_json::json!({ "entries": [] }));
}

#[test]
fn a_user_is_moved_to_another_volume_in_the_middle_of_an_upload() {
    let host = Site::new();
    ["one", "two"].iter().for_each(|volume| fs::create_dir(host.path(volume)).unwrap());
    host.write("polder.toml", "[scratch]\nvolumes = ['one', 'two']\nquota = '20B'");
    let (_portal, url) = host.portal(PORTAL);
    let (alice, bob) = (host.guest("alice", &url), host.guest("bob", &url));
    alice.write("old", "older");
    alice.ok("scratch put old");
    bob.ok("scratch info");
    let (from, to) =
        if host.names_in("one") == ["alice"] { ("one", "two") } else { ("two", "one") };
    assert_eq!(host.names_in(to), ["bob"]);

    let token = host.ok("portal token create alice");
    let mut upload = begin(&url, &token, "PUT /v1/scratch/file?path=new", 12);
    upload.write_all(b"before").unwrap();
    wait_for("the upload to begin", 30, || {
        host.names_in(format!("{from}/alice/partial")).len() == 1
    });
    assert_has(&alice.error("scratch put old second"), &["17 B of 20 B"]);
    host.ok(&format!("scratch move alice {to}"));
    assert_has(&answer(upload, b" after"), &["204 No Content"]);
    assert!(host.names_in(from).is_empty());
    alice.ok("scratch get / all");
    assert_eq!(
        ["all/old", "all/new"].map(|it| fs::read_to_string(alice.path(it)).unwrap()),
        ["older", "before after"]
    );

    let cut = begin(&url, &token, "PUT /v1/scratch/file?path=old", 8);
    cut.shutdown(std::net::Shutdown::Write).unwrap();
    answer(cut, b"");
    assert_eq!(host.json("scratch users")["users"][0]["used_bytes"], 17);
}

#[test]
fn a_token_works_until_it_is_revoked_and_bad_requests_are_refused_at_once() {
    let host = Site::new();
    let (portal, url) = host.portal(PORTAL);
    assert_has(&host.error(PORTAL), &["another portal is using"]);
    let token = host.ok("portal token create alice");
    let ask = |token: &str, request, body: &[u8]| {
        answer(begin(&url, token, request, body.len() as u64), body)
    };
    assert_has(&ask(&token, "GET /v1/jobs", b""), &["200 OK"]);
    assert_has(&ask(&token, "GET /v1/typo", b""), &["404", "not_found"]);
    assert_has(&ask("polder_guess", "GET /v1/jobs", b""), &["401", "signed_out"]);
    assert_has(
        &ask(&host.ok("portal token create bob --expires 0s"), "GET /v1/jobs", b""),
        &["has expired"],
    );
    assert_has(
        &ask(&token, "POST /v1/jobs", b"{\"nonsense\":1}"),
        &["unknown field", "\"invalid\""],
    );
    assert_has(&ask(&token, "POST /v1/jobs/1/kill", &[b' '; (4 << 20) + 1]), &["413", "too_large"]);
    assert_has(&ask(&token, "PUT /v1/packages/..%2Fkey", b""), &["is not a key"]);
    for (request, refusal) in
        [("PUT /v1/packages/k", "413"), ("PUT /v1/scratch/file?path=f", "507")]
    {
        assert_has(&answer(begin(&url, &token, request, 1 << 50), b""), &[refusal]);
    }

    let served = ask("", "GET /openapi.json", b"");
    let description: Value =
        serde_json::from_str(served.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert_eq!(description, host.json("portal openapi"));
    for reference in served.split("\"$ref\":\"#").skip(1) {
        let place = reference.split('"').next().unwrap();
        assert!(description.pointer(place).is_some(), "{place} is not described");
    }

    assert!(!(host.ok("portal token list") + &portal.log()).contains(token.trim()));
    host.ok("portal token revoke alice");
    assert_has(&ask(&token, "GET /v1/jobs", b""), &["was revoked"]);
}
