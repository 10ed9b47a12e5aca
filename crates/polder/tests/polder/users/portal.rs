//! The portal, with a real pool, KDC and mail server.

use std::fs;

use polder_lab::{Kdc, MailServer, Pool, certificates, live, wait_for};

use crate::program::{Site, assert_has};

const URL: &str = "https://localhost:8440";

/// The second section fails until its scratch space has a calibration. The third waits.
const ANALYSIS: &str = r#"
PATH=$POLDER_INPUT/../bin:$PATH
echo "section $1 runs as $(id -un)"
case $1 in
1) echo 42 >'a fit' && polder-scratch put 'a fit' fits/ && polder-scratch ls fits ;;
2) polder-scratch get calibration && cat calibration ;;
3) cp "$POLDER_TOKEN_FILE" token; python3 -c '
import os, time
while not os.path.exists("/tmp/go"): time.sleep(0.2)' secret-argument ;;
esac"#;

/// What a job can find of its neighbours and of the portal.
const NEIGHBOUR: &str = r#"
id -un
cat /proc/*/cmdline | tr '\0' ' ' | grep -c 'secret-argu[m]ent'
find /tmp /var/lib/condor -name token -o -name job-token -o -name '*.keytab' -readable 2>/dev/null | grep -vc "^${POLDER_INPUT%/*}"
condor_rm -all >/dev/null 2>&1; echo done"#;

/// Asks for each URL with mutual authentication, and prints the status and GSSAPI's verdict on the
/// portal's reply, which is 0 once it has proved itself.
const MUTUAL_CLIENT: &str = r#"
import base64, ssl, sys, urllib.error, urllib.request
from ctypes import *
gss, minor, MUTUAL = CDLL("libgssapi_krb5.so.2"), byref(c_uint()), 2
class Buffer(Structure): _fields_ = [("length", c_size_t), ("value", POINTER(c_char))]
def buffer(data): return byref(Buffer(len(data), create_string_buffer(data)))
name = c_void_p()
gss.gss_import_name(minor, buffer(b"HTTP/localhost"), None, byref(name))
spnego = buffer(bytes.fromhex("2b0601050502"))
for url in sys.argv[1:]:
    context, token = c_void_p(), Buffer()
    step = lambda heard: gss.gss_init_sec_context(
        minor, None, byref(context), name, spnego, MUTUAL, 0, None, heard, None, byref(token), None, None)
    step(None)
    headers = {"Authorization": b"Negotiate " + base64.b64encode(token.value[:token.length])}
    try:
        trust = ssl.create_default_context(cafile="/tmp/tls/ca.pem")
        trust.verify_flags = 0
        answer = urllib.request.urlopen(urllib.request.Request(url, headers=headers), context=trust)
    except urllib.error.HTTPError as refusal:
        answer = refusal
    reply = answer.headers["WWW-Authenticate"].removeprefix("Negotiate ")
    print(answer.status, step(buffer(base64.b64decode(reply))))
"#;

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_a_user_with_only_a_ticket_does_everything_and_another_is_refused() {
    live(|| {
        let (kdc, mail, tls) = (Kdc::start(), MailServer::start(), certificates());
        let host =
            Site::of("portal").with("KRB5_CONFIG", Kdc::CONFIG).with("KRB5RCACHEDIR", "/tmp");
        let config = format!(
            "[portal]\naccount = 'portal'\nkeytab_file = '{}'\ncertificate_file = '/tmp/tls/host.pem'\nkey_file = '/tmp/tls/host.key'\n\
             [jobs]\nportal_ca_file = '/tmp/tls/ca.pem'\n[mail]\nsmtp = 'smtp://127.0.0.1:{}'\ndomain = 'polder.test'",
            Kdc::KEYTAB,
            MailServer::PORT
        );
        host.write("polder.toml", config);
        let pool = Pool::start(
            &(host.ok("setup jobs schedd") + &host.ok("setup jobs negotiator --cores 8")),
        );
        pool.add_worker("shared", 8, "");
        pool.wait_for_workers(1);
        assert_has(&host.run("check").stdout, &["FAULT   isolation: no slot users on shared.test"]);
        pool.add_worker("n1", 8, &host.ok("setup jobs worker --slot-users slot --accounts 8"));
        pool.wait_for_workers(2);
        assert_has(
            &host.run("check").stdout,
            &[
                "each job has its own account on 1 worker",
                "the negotiator has every cap",
                "only a job's owner",
            ],
        );
        let (_portal, _) = host.portal("portal");
        let visitor = |ticket| {
            let site = Site::new()
                .with("POLDER_PORTAL", URL)
                .with("POLDER_PORTAL_CA_FILE", tls.join("ca.pem"));
            site.with("KRB5_CONFIG", Kdc::CONFIG).with("KRB5CCNAME", ticket)
        };
        let (user, other) = (visitor(kdc.ticket("user.one")), visitor(kdc.ticket("user2")));
        assert_has(&visitor("/tmp/none".into()).error("job list"), &["Run `kinit`"]);
        assert_has(
            &visitor(kdc.ticket("user.one/admin")).error("job list"),
            &["stands for no user"],
        );

        let mut mutual = std::process::Command::new("python3");
        mutual.env("KRB5_CONFIG", Kdc::CONFIG).env("KRB5CCNAME", kdc.ticket("user3"));
        let urls = ["/v1/jobs", "/v1/jobs/9", "/"].map(|path| format!("{URL}{path}"));
        let said = polder_lab::output_of(mutual.args(["-c", MUTUAL_CLIENT]).args(urls));
        assert_eq!(said, "200 0\n404 0\n200 0\n");

        user.analysis(ANALYSIS);
        user.ok("job submit ana --sections 3 --output out -- ./run.sh {section}");
        user.wait_until(1, "failed", 1);
        assert_has(&user.ok("job list"), &["ana", "running"]);
        wait_for("the third section", 60, || {
            user.run("job top 1 3").stdout.contains("secret-argument")
        });
        assert_has(&user.ok("job tail 1 3"), &["section 3 runs as slot"]);
        assert_has(&user.ok("job ls 1 3"), &["token"]);
        assert_has(&user.ok("job debug 1 3"), &["(python3)", "Py_BytesMain"]);
        assert_has(&user.error("job debug 1 3 --command !id"), &["gdb only looks"]);
        assert_eq!(
            pool.count_jobs(
                "Owner == \"portal\" && AccountingGroup == \"user+one\" && PolderSection == 3"
            ),
            1
        );

        assert_has(&other.ok("job list"), &["You have no jobs"]);
        let steps = [
            "status 1",
            "wait 1",
            "tail 1 3",
            "ls 1 3",
            "top 1 3",
            "debug 1 3",
            "kill 1",
            "retry 1",
            "fetch 1",
        ];
        for step in steps {
            assert_has(&other.error(&format!("job {step}")), &["you have no job 1"]);
        }
        other.analysis(NEIGHBOUR);
        assert_has(
            &other.error("job submit ana --input job:1 -- ./run.sh"),
            &["you have no job 1"],
        );
        other.ok("job submit ana --no-mail --wait -- ./run.sh");
        let (found, account) = (other.ok("job tail 2 1"), user.ok("job tail 1 3"));
        let (neighbour, counts) = found.split_once('\n').unwrap();
        assert!(neighbour.starts_with("slot") && !account.contains(neighbour), "{found}{account}");
        assert_eq!(counts, "0\n0\ndone\n");

        let job = visitor("/tmp/none".into()).with("POLDER_TOKEN", user.ok("job tail 1 3 token"));
        user.wait_until(1, "done", 1);
        assert_has(&job.ok("scratch ls -r"), &["fits/a fit"]);
        assert_has(&job.error("job kill 1"), &["good only for"]);
        let get = |job: u32| {
            let header = format!("Authorization: Bearer {}", user.ok("job tail 1 3 token"));
            let url = format!("{URL}/v1/jobs/{job}/sections/1/output");
            pool.run(&[
                "curl",
                "-s",
                "--cacert",
                "/tmp/tls/ca.pem",
                "-H",
                &header,
                "-o",
                "/dev/null",
                "-w",
                "%{http_code}",
                &url,
            ])
        };
        assert_eq!([get(1), get(2)], ["200", "403"]);

        fs::write("/tmp/go", "").unwrap();
        assert_has(&user.incomplete("job wait 1"), &["is not in your scratch space"]);
        assert_has(&job.error("scratch ls"), &["was revoked"]);
        wait_for("the mail", 30, || !mail.mails().is_empty());
        let [summary] = &mail.mails()[..] else { panic!("{:?}", mail.mails()) };
        assert_has(
            summary,
            &["To: user.one@polder.test", "failed in section 2", "is not in your scratch space"],
        );

        user.write("calibration", "1.02\n");
        user.ok("scratch put calibration");
        user.ok("job retry 1 --wait");
        assert_eq!(user.names_in("out"), ["ana-1-1.tar.gz", "ana-1-2.tar.gz", "ana-1-3.tar.gz"]);
        assert_has(&user.unpacked("out/ana-1-2.tar.gz", "stdout"), &["1.02"]);
        assert!(!user.ok("scratch ls -r").contains("tar.gz"));
        assert_has(&user.ok("job fetch 1 --to again"), &["Copied 3 archives"]);
        assert_eq!(user.each(1, "host"), ["n1.test"; 3]);
        wait_for("the retry's own mail", 30, || mail.mails().len() == 2);
    });
}

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_check_finds_what_would_let_one_job_reach_another() {
    live(|| {
        let host = Site::of("portal");
        host.write("polder.toml", "[portal]\naccount = 'portal'");
        let pool = Pool::start("QUEUE_ALL_USERS_TRUSTED = true");
        let flaws =
            "SLOT1_2_USER = slot1\nJOB_EXECDIR_PERMISSIONS = world\nUSE_PID_NAMESPACES = false";
        pool.add_worker(
            "n1",
            2,
            &(host.ok("setup jobs worker --slot-users slot --accounts 8") + flaws),
        );
        pool.wait_for_workers(1);
        let said = host.run("check").stdout;
        assert!(!said.contains(" rights: ") && !said.contains(" workers: "), "{said}");
        assert_has(
            &said,
            &[
                "share an account",
                "read each other's folders",
                "command lines",
                "lets anyone act as the portal",
                "does not cap",
            ],
        );
    });
}

#[test]
#[ignore = "needs HTCondor; run `cargo xtask test`"]
fn live_outputs_over_the_quota_are_kept_but_cannot_fill_the_portals_disk() {
    live(|| {
        let (pool, host) = (Pool::start(""), Site::of("portal"));
        pool.add_worker("n1", 1, "");
        host.write(
            "polder.toml",
            "[portal]\nrequire_slot_users = false\n[scratch]\nquota = '150kB'",
        );
        let (_portal, url) = host.portal("portal");
        let user = host.guest("user1", &url);
        user.analysis("head -c 100000 /dev/urandom >result; sleep 1");
        let summary = user.incomplete("job submit ana --sections 8 --wait -- ./run.sh");
        assert_has(&summary, &["1 of 8 sections done", "does not fit", "have nowhere to go"]);
        assert_has(&user.error("job submit ana -- ./run.sh"), &["polder job retry 1"]);
        assert_has(&user.ok("job fetch 1 1-3"), &["Copied 3 archives"]);

        let failures = user.json("job status 1")["failures"].take();
        assert!(failures.as_array().unwrap().iter().all(|it| it["fault"] == "user"), "{failures}");

        // What failed sections have left does not keep their retry from starting.
        let other = host.guest("user2", &url);
        other.analysis("head -c 200000 /dev/urandom >result; exit 1");
        other.incomplete("job submit ana --wait -- ./run.sh");
        assert_has(&other.incomplete("job retry 2 --force --wait"), &["exit status 1"]);
    });
}
